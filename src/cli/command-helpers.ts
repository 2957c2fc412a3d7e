// Commander helpers and argument parsers shared by all command definitions.
import { type Command, InvalidArgumentError } from 'commander';

export const WORKSPACE_FLAGS = '-w, --workspace <name>';
export const KIND_FLAGS = '--kind <kinds>';

export function parseInteger(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError('It must be a non-negative integer.');
  return Number(text);
}

/** Also accepts thousands separators, which the CLI uses when it prints numbers. */
export function parseLargeInteger(text: string): number {
  if (!/^(?:\d{1,15}|\d{1,3}(?:,\d{3}){1,4})$/.test(text))
    throw new InvalidArgumentError('It must be a non-negative integer, such as 100,000.');
  return Number(text.replaceAll(',', ''));
}

export function parseDecimal(text: string): number {
  if (!/^(?:\d*\.)?\d+$/.test(text)) throw new InvalidArgumentError('It must be a number, such as 1.5.');
  return Number(text);
}

/** Collects the values of a repeated or comma-separated option. A variadic option would consume the positional arguments after it. */
export const collectCommaSeparated = (text: string, previous: string[] = []) => [...previous, ...text.split(',')];

export const collectRepeated = (text: string, previous: string[] = []) => [...previous, text];

/** The service treats an empty value as unset, so an unset shell variable would silently disable the option. */
export function parseNonEmpty(text: string): string {
  if (!text) throw new InvalidArgumentError('It must not be empty.');
  return text;
}

/** Rejects a second occurrence of an option. By default Commander silently keeps only the last value. */
export function rejectRepeatedOption(text: string, previous: string | undefined): string {
  if (previous !== undefined) throw new InvalidArgumentError('The option may be given only once.');
  return text;
}

export const parseSingleId = (text: string, previous: string | undefined) => rejectRepeatedOption(parseNonEmpty(text), previous);

export const addCommand = (program: Command, usage: string, description: string) =>
  program.command(usage).description(description).option('--json', 'print JSON');

/**
 * Adds a parent command and returns a function that adds its subcommands. The first subcommand is the default. `--json` and `--workspace`
 * are accepted before or after the subcommand name.
 */
export function addCommandGroup(program: Command, name: string, summary: string) {
  const group = addCommand(program, name, summary)
    .option(WORKSPACE_FLAGS, 'workspace name', rejectRepeatedOption)
    .configureHelp({ showGlobalOptions: true });
  return (usage: string, description: string, { requiresWorkspace = true } = {}) => {
    const isDefault = group.commands.length === 0;
    const subcommand = group.command(usage, { isDefault }).description(isDefault ? `${description} (the default)` : description);
    if (isDefault) group.addHelpText('after', () => `\n${subcommand.helpInformation()}`);
    return subcommand.hook('preAction', () => {
      if (requiresWorkspace && group.opts().workspace === undefined) subcommand.error(`required option '${WORKSPACE_FLAGS}' not specified`);
      for (const [key, value] of Object.entries(group.opts())) subcommand.setOptionValue(key, value);
    });
  };
}
