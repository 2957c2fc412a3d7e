// The options for owners, tags and metadata, which several commands share.
import { InvalidArgumentError, Option } from 'commander';
import { parseNonEmpty, parseSingleId } from './command-helpers.js';

export interface FilterOptions {
  ownerId?: string;
  tags?: string[];
}

/** Its values are stored as `tags`, the name of the API's field. */
class TagOption extends Option {
  override attributeName(): string {
    return 'tags';
  }
}

export const createOwnerOption = (description: string) => new Option('--owner-id <id>', description).argParser(parseSingleId);

/** Not comma-separated, because a tag may contain a comma. */
export const createTagOption = (description = 'include only items that have this tag') =>
  new TagOption('--tag <tag>', `${description}; repeatable`).argParser((text, previous: string[] = []) => [
    ...previous,
    parseNonEmpty(text),
  ]);

export const createMetadataOption = () =>
  new Option('--metadata <key=value>', 'metadata entry; repeatable').argParser((text, previous: Record<string, string> = {}) => {
    const [, key, value = ''] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
    if (!key) throw new InvalidArgumentError('It must be KEY=VALUE.');
    if (Object.hasOwn(previous, key)) throw new InvalidArgumentError('Each key may be given only once.');
    return { ...previous, [key]: value };
  });
