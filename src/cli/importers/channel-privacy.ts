import { normalizeForComparison } from '../../core/text/strings.js';
import type { ImportDiagnostics, ImportOptions } from './importer.js';

const normalizeChannelName = (name: string) => normalizeForComparison(name).replace(/^#/, '');

/**
 * Whether `--private` or `--private-channel` applies to a channel. `names` holds its id and names. Records matched values in `diagnostics`.
 */
export function isPrivateByOption(options: ImportOptions, diagnostics: ImportDiagnostics, ...names: string[]): boolean {
  const matches =
    options.privateChannel?.filter((optionValue) =>
      names.some((name) => normalizeChannelName(name) === normalizeChannelName(optionValue)),
    ) ?? [];
  for (const optionValue of matches) diagnostics.matchedPrivateChannels.add(optionValue);
  return Boolean(options.private) || matches.length > 0;
}

/** Throws unless a privacy option was passed. No default is safe: public would expose a restricted channel, and private is irreversible. */
export function requirePrivacyOption(options: ImportOptions, channelName: string): void {
  if (options.private || options.ownerId || options.public || options.privateChannel) return;
  throw new Error(
    `a Discord export does not include the permissions of #${channelName}: pass --public if every member may read all these channels, --private-channel NAME for each restricted one, or --private if all are`,
  );
}
