import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { State } from '../client/messages.js';
import { LIMITS } from '../core/api/limits.js';
import { MEMORY_KINDS, PROTO_KINDS } from '../core/domain/kinds.js';
import { isBlank } from '../core/text/strings.js';
import { getWriteFields, MAX_CONFIGURED_TAGS } from './config.js';
import { defineTool, isNotFound } from './define-tool.js';
import { booleanSchema, createTagsSchema, itemIdSchema, metadataSchema } from './input-schemas.js';
import { formatMessageId, parseMessageId } from './item-ids.js';

const ADDITIVE_ANNOTATIONS = { readOnlyHint: false, destructiveHint: false, idempotentHint: false };

const ATTRIBUTE_INPUT = {
  tags: createTagsSchema(LIMITS.tags - MAX_CONFIGURED_TAGS)
    .optional()
    .describe('Labels that recall can filter by. Use only tags that the user or a recalled item gave you. Usually omit it.'),
  metadata: metadataSchema
    .optional()
    .describe('Keys and values to return with the item, such as a ticket URL. They are not searched, and secrets in them are not masked.'),
};

export const rememberTool = defineTool({
  title: 'Remember',
  description:
    'Store one fact, decision or preference for later conversations. Use it when the user asks you to remember something, ' +
    'or settles something that will matter again. To fix a memory that is wrong, use correct. Never store secrets.',
  annotations: ADDITIVE_ANNOTATIONS,
  input: {
    text: z
      .string()
      .describe(
        `One statement that stands alone, with names and dates in place of "I" or "today". Up to ${LIMITS.writtenText} characters.`,
      ),
    kind: z
      .enum(MEMORY_KINDS)
      .optional()
      .describe(
        'project: background (the default). member: about a person. decision: a choice and why. experience: a lesson. event: past or planned.',
      ),
    about_user: booleanSchema
      .optional()
      .describe(
        'True if it is about the user you work for. Its kind then defaults to member: a lasting preference, returned by each of their recalls.',
      ),
    ...ATTRIBUTE_INPUT,
  },
  async run({ text, about_user: isAboutUser, kind = isAboutUser ? 'member' : 'project', tags, metadata }, context) {
    const { memory, admin, workspace, authorId, options } = context;
    const { channel, private: isPrivate, ...attributes } = getWriteFields(context, tags);
    if (isAboutUser && !authorId)
      throw new Error('about_user requires an author id, and this server has none configured. Omit it, and name the user in text.');
    // A private message with no text is not stored, but marks its channel as private.
    if (isPrivate) await memory.ingest({ workspace, events: [{ event: { case: 'message', value: { channel, private: true } } }] }, options);
    const channelFields = isPrivate ? { privateChannel: channel } : { channel };
    const request = { workspace, text, kind: PROTO_KINDS[kind], subjectId: isAboutUser ? authorId : undefined, ...channelFields };
    const { memory: storedMemory } = await admin.createMemory({ ...request, ...attributes, metadata }, options);
    return { id: storedMemory?.id, text: storedMemory?.text, private: storedMemory?.private };
  },
});

export const reportTaskTool = defineTool({
  title: "Report a task's result",
  description:
    'Record how a finished task turned out, so that whoever meets a similar one can recall it. ' +
    'Call it once at the end of a task that taught something, also if it failed.',
  annotations: ADDITIVE_ANNOTATIONS,
  input: {
    task: z.string().describe('What was asked, in a sentence.'),
    conclusion: z
      .string()
      .refine((text) => !isBlank(text), 'must not be empty')
      .describe('What came of it: the cause, what worked and what did not.'),
    failed: booleanSchema.optional().describe('True if the task was not achieved.'),
    ...ATTRIBUTE_INPUT,
  },
  async run(taskResult, context) {
    const { memory, workspace, options } = context;
    const value = { ...taskResult, ...getWriteFields(context, taskResult.tags), id: randomUUID() };
    const { accepted } = await memory.ingest({ workspace, events: [{ event: { case: 'taskResult', value } }] }, options);
    if (accepted === 0) throw new Error('nothing was stored, as happens when memory is disabled for the workspace. Tell the user.');
    return { id: formatMessageId(value) };
  },
});

const createUncorrectableMemoryError = () =>
  new Error(
    'id names no memory that can be corrected here. Take the id of a memory, not of a message, from recall. ' +
      'A private memory needs an admin token: without one, use forget and remember.',
  );

export const correctTool = defineTool({
  title: 'Correct a memory',
  description:
    'Replace the text of a memory that is wrong, for the whole team. The old text is deleted, so use it only when the user asks, ' +
    'or confirms the correction. If the memory was true and things have changed since, use remember instead.',
  annotations: { readOnlyHint: false, destructiveHint: true, idempotentHint: true },
  input: {
    id: itemIdSchema,
    text: z.string().describe(`The complete corrected statement. Up to ${LIMITS.writtenText} characters.`),
    kind: z.enum(MEMORY_KINDS).optional().describe('The corrected kind, as in remember. Omit it to keep the kind.'),
  },
  async run({ id, text, kind }, { memory, admin, workspace, channel: fromChannel, ownerId, options }) {
    if (parseMessageId(id)) throw createUncorrectableMemoryError();
    try {
      const { memory: storedMemory } = await admin.getMemory({ workspace, id, ownerId }, options);
      // An admin token can edit every private memory. A dry run of Forget throws NOT_FOUND unless the agent can see this one.
      if (storedMemory?.private)
        await memory.forget({ workspace, fromChannel, fromOwnerId: ownerId, memoryIds: [id], validateOnly: true }, options);
      if (ownerId && !storedMemory?.private)
        throw new Error('id names a shared memory, and everything that this agent stores must stay private. Use remember instead.');
      if (storedMemory?.state !== State.CURRENT)
        throw new Error('id names a memory that is replaced or archived. Correct the current one from recall, or use remember.');
      const { memory: updatedMemory } = await admin.updateMemory(
        { workspace, id, ownerId, text, kind: kind && PROTO_KINDS[kind] },
        options,
      );
      return { id, text: updatedMemory?.text };
    } catch (error) {
      throw isNotFound(error) ? createUncorrectableMemoryError() : error;
    }
  },
});

const createUnknownItemError = () =>
  new Error('id names nothing that can be recalled here: it may be forgotten already. Take an id from recall.');

const KEPT_TEXT_NOTE =
  'The text of the source messages is still stored, and is included in exports. Tell the user, and offer to erase it too: ' +
  'call forget with each of sourceIds.';
const WITHHELD_MEMORIES_NOTE =
  'The withheld memories were extracted together with the destroyed text. They return once extracted again without it.';

export const forgetTool = defineTool({
  title: 'Forget',
  description:
    'Destroy one memory or message for the whole team. It cannot be undone, so use it only when the user asks, or confirms that it is wrong. ' +
    'A message takes the memories drawn from it along. The messages behind a memory are never recalled again, ' +
    'but their text stays stored and is exported, unless erase_sources is true: ask the user which they want.',
  annotations: { readOnlyHint: false, destructiveHint: true, idempotentHint: true },
  input: {
    id: itemIdSchema,
    erase_sources: booleanSchema.optional().describe('For a memory: also destroy the messages that it was drawn from.'),
  },
  async run({ id, erase_sources: eraseSources = false }, { memory, workspace, channel: fromChannel, ownerId: fromOwnerId, options }) {
    const source = parseMessageId(id);
    try {
      const { memories, messages, withheldMemories, sample } = await memory.forget(
        { workspace, fromChannel, fromOwnerId, ...(source ? { sources: [source] } : { memoryIds: [id], eraseSources }) },
        options,
      );
      const isSourceTextKept = !source && !eraseSources;
      return {
        memoriesDestroyed: memories,
        [isSourceTextKept ? 'messagesWithheld' : 'messagesDestroyed']: messages,
        ...(withheldMemories > 0 && { memoriesWithheld: withheldMemories, note: WITHHELD_MEMORIES_NOTE }),
        ...(isSourceTextKept &&
          messages > 0 && { sourceIds: sample.flatMap((item) => (item.source ? formatMessageId(item.source) : [])), note: KEPT_TEXT_NOTE }),
      };
    } catch (error) {
      throw isNotFound(error) ? createUnknownItemError() : error;
    }
  },
});
