// Parses a hook's input without a schema library, whose startup time would be added to every prompt.
import { json } from 'node:stream/consumers';

const EVENT_NAMES = ['SessionStart', 'UserPromptSubmit', 'Stop', 'SubagentStop'] as const;

const createInvalidInputError = () =>
  new Error('standard input must be the JSON payload of a Claude Code SessionStart, UserPromptSubmit or Stop hook');

/** Reads the fields that the hooks use from stdin. */
export async function readHookInput() {
  const fields: Record<string, unknown> = Object(await json(process.stdin).catch(() => undefined));
  function getString(key: string, isRequired = false): string {
    const value = fields[key] ?? (isRequired ? undefined : '');
    if (typeof value !== 'string') throw createInvalidInputError();
    return value.toWellFormed();
  }
  const eventName = EVENT_NAMES.find((name) => name === fields.hook_event_name);
  if (!eventName) throw createInvalidInputError();
  return {
    eventName,
    sessionId: getString('session_id', true),
    cwd: getString('cwd'),
    prompt: getString('prompt', eventName === 'UserPromptSubmit'),
    promptId: getString('prompt_id'),
    source: getString('source'),
    lastAssistantMessage: getString('last_assistant_message'),
  };
}

export type HookInput = Awaited<ReturnType<typeof readHookInput>>;
