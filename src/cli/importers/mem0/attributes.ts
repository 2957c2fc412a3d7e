// Converts the metadata and the remaining fields of a mem0 record to tags and metadata, within the API's limits.

import { create, type MessageInitShape } from '@bufbuild/protobuf';
import { CreateMemoryRequestSchema } from '../../../client/messages.js';
import { hasErrorReason } from '../../../core/api/errors.js';
import { validateMessage } from '../../../core/api/validation.js';
import { toStringMap } from '../attribute-values.js';

const TAG_PREFIX_BY_FIELD = new Map([
  ['agent_id', 'agent'],
  ['app_id', 'app'],
  ['run_id', 'run'],
  ['categories', 'category'],
]);
/** mem0 derives these from the text, the creation time or a query. */
const DERIVED_FIELDS = new Set(['hash', 'score', 'structured_attributes']);

const toText = (value: unknown) => (typeof value === 'string' ? value : JSON.stringify(value));

function isWithinLimits(attributes: Pick<MessageInitShape<typeof CreateMemoryRequestSchema>, 'tags' | 'metadata'>): boolean {
  const { tags = [], metadata = {} } = attributes;
  try {
    validateMessage(
      CreateMemoryRequestSchema,
      create(CreateMemoryRequestSchema, { workspace: '-', text: '-', tags, metadata }),
      Date.now(),
    );
    return true;
  } catch (error) {
    if (hasErrorReason(error, 'INVALID_FIELD')) return false;
    throw error;
  }
}

/** A field that is not a tag, or whose tags exceed the limits, becomes the metadata entry `mem0.FIELD`. */
export function convertAttributes(fields: Record<string, unknown>, userMetadata: Record<string, unknown>) {
  const tags = new Set<string>();
  const entries = Object.entries(toStringMap(userMetadata));
  for (const [field, value] of Object.entries(fields)) {
    if (value === null || value === undefined || value === '' || DERIVED_FIELDS.has(field)) continue;
    const prefix = TAG_PREFIX_BY_FIELD.get(field);
    const fieldTags = prefix ? [value].flat().map((name) => `${prefix}:${toText(name)}`) : [];
    for (const tag of fieldTags) if (isWithinLimits({ tags: [...tags, tag] })) tags.add(tag);
    if (!prefix || !fieldTags.every((tag) => tags.has(tag))) entries.push([`mem0.${field}`, toText(value)]);
  }
  const metadata: Record<string, string> = {};
  const omittedKeys: string[] = [];
  for (const [key, value] of entries) {
    // Assigning `__proto__` would not create an entry.
    const isFreeKey = key !== '__proto__' && !Object.hasOwn(metadata, key);
    if (isFreeKey && isWithinLimits({ metadata: { ...metadata, [key]: value } })) metadata[key] = value;
    else omittedKeys.push(key);
  }
  return { tags: [...tags], metadata, omittedKeys };
}
