import { z } from 'zod';
import { Confidence, type Item, Kind, Origin, State, SummaryKind } from '../client/messages.js';
import { LIMITS } from '../core/api/limits.js';
import { PROTO_KINDS } from '../core/domain/kinds.js';
import { defineTool, formatIsoTime, isNotFound } from './define-tool.js';
import { acceptJsonString, createTagsSchema, itemIdSchema, kindsSchema, timeSchema } from './input-schemas.js';
import { formatMessageId, parseMessageId } from './item-ids.js';

/** Larger than the service default: an explicit search needs more results than the context block added to every turn. */
const MAX_CONTEXT_LENGTH = 10_000;

const CONFIDENCES_BY_NAME = { low: Confidence.LOW, high: Confidence.HIGH };

const LOW_CONFIDENCE_NOTE =
  'No close match: these are the best candidates, and may be unrelated. Use an item only if its text applies to your task. ' +
  'If none does, search with other words, or continue without memory.';

function getResultNote(confidence: Confidence, degraded: string[], itemCount: number): string {
  const notes = confidence === Confidence.LOW ? [LOW_CONFIDENCE_NOTE] : [];
  if (degraded.length > 0) notes.push(`Some may be missing: the search had to do without ${degraded.join(' and ')}.`);
  else if (confidence === Confidence.UNSPECIFIED)
    notes.push(
      `Nothing relevant${itemCount > 0 ? ': these items are pinned, and are returned for every query' : ''}. Other words may find more.`,
    );
  return notes.join(' ');
}

const toToolItem = ({ id, kind, time, author, text, outdated, memoryIds, tags, metadata, sources: [source] }: Item) => ({
  id: kind === Kind.MESSAGE && source ? formatMessageId(source) : id,
  kind: Kind[kind].toLowerCase(),
  time: formatIsoTime(time),
  ...(author && { author }),
  ...(outdated && { outdated }),
  ...(memoryIds.length > 0 && { summary_of: memoryIds }),
  ...(tags.length > 0 && { tags }),
  ...(Object.keys(metadata).length > 0 && { metadata }),
  text,
});

const tagFilterSchema = createTagsSchema(LIMITS.tags)
  .optional()
  .describe('Returns only items that have all of these tags, which excludes untagged knowledge. Case-sensitive. Usually omit it.');

function assertMemoryEnabled(degraded: string[]): void {
  if (degraded.includes('disabled'))
    throw new Error('memory is disabled for this workspace or service. Tell the user, and go on without it.');
}

export const recallTool = defineTool({
  title: 'Recall',
  description:
    "Search the team's long-term memory: decisions, project facts, preferences, past task results and messages. " +
    'Use it before a task, and when the user refers to something that this conversation does not hold. ' +
    'Items come best first, followed by any pinned ones. One marked `outdated` has been replaced by a later fact. ' +
    'If `confidence` is `high`, the items match the query closely. If it is `low`, they are only the best candidates: check that one applies before you use it.',
  annotations: { readOnlyHint: true },
  input: {
    query: z
      .string()
      .optional()
      .describe(
        'A question or keywords that name the subject, preferably in the language it was discussed in. May name people, and dates such as "last week". ' +
          'Omit it to list the items that match `kinds`, `tags` or `start_time`, newest first.',
      ),
    limit: acceptJsonString(z.int().min(1).max(100)).optional().describe('Most items to return. Leave it out unless you need more.'),
    min_confidence: z
      .enum(['low', 'high'])
      .optional()
      .describe(
        '`high` returns no results unless they match closely. `low` also finds paraphrases and constraints on a task. Usually omit it.',
      ),
    kinds: kindsSchema.optional().describe('Returns only items of these kinds. Usually omit it.'),
    start_time: timeSchema
      .optional()
      .describe('Returns only items dated at or after this time: 2025-03-01 (00:00 UTC) or 2025-03-01T09:00:00+09:00.'),
    end_time: timeSchema.optional().describe('Returns only items dated before this time, in the format of `start_time`.'),
    tags: tagFilterSchema,
  },
  async run(input, { memory, workspace, channel, authorId, ownerId, options }) {
    const { query, limit, min_confidence: confidenceName, kinds = [], tags = [], start_time: startTime, end_time: endTime } = input;
    if (!query && kinds.length + tags.length === 0 && !startTime)
      throw new Error('query is required unless kinds, tags or start_time is given.');
    const filters = { kinds: kinds.map((kind) => PROTO_KINDS[kind]), tags, startTime, endTime };
    const minConfidence = confidenceName && CONFIDENCES_BY_NAME[confidenceName];
    const request = { workspace, channel, authorId, ownerId, query, limit, minConfidence, ...filters, maxLength: MAX_CONTEXT_LENGTH };
    const { items, degraded, confidence } = await memory.recall(request, options);
    assertMemoryEnabled(degraded);
    const resultItems = items.filter(({ inContext }) => inContext).map(toToolItem);
    const note = getResultNote(confidence, degraded, resultItems.length);
    return { ...(confidence && { confidence: Confidence[confidence].toLowerCase() }), items: resultItems, ...(note && { note }) };
  },
});

export const getSummaryTool = defineTool({
  title: 'Get the summary',
  description:
    "Get an overview of the team's memory: the project's purpose, stack, owners, decisions and status, the rules that any task must " +
    'respect, and who each member is. Use it once at the start of a session. For details, use recall.',
  annotations: { readOnlyHint: true },
  input: {
    member_id: z.string().min(1).optional().describe('A `member_id` from an earlier result, to get only that member. Usually omit it.'),
    tags: tagFilterSchema,
  },
  async run({ member_id: requestedMemberId, tags }, { memory, workspace, channel, ownerId, options }) {
    const { summaries, degraded } = await memory.getSummary({ workspace, channel, ownerId, tags, memberId: requestedMemberId }, options);
    assertMemoryEnabled(degraded);
    return {
      summaries: summaries.map(({ kind, memberId, lines }) => ({
        kind: SummaryKind[kind].toLowerCase(),
        ...(memberId && { member_id: memberId }),
        lines: lines.map(({ text, memoryIds }) => ({ text, memory_ids: memoryIds })),
      })),
      ...(summaries.length === 0 && { note: 'There is no summary. Use recall instead.' }),
    };
  },
});

const createUnknownMemoryError = () =>
  new Error('id names no memory that can be shown here. Take an id from recall. The sources of a private memory need an admin token.');

export const showSourcesTool = defineTool({
  title: "Show a memory's sources",
  description:
    'Show the messages that a recalled memory was drawn from: who said what, where and when. ' +
    'Use it to check a memory before you rely on it, or to cite it. ' +
    '`overrides` lists the memories that a person had pinned or edited, and that this one replaced: tell the user.',
  annotations: { readOnlyHint: true },
  input: { id: itemIdSchema },
  async run({ id }, { admin, workspace, channel, ownerId, options }) {
    const messageSource = parseMessageId(id);
    if (messageSource)
      return { sources: [{ id, channel: messageSource.channel }], note: 'A message is its own source: recall gives its words.' };

    const { memory, messages } = await admin.getMemory({ workspace, id, ownerId }, options).catch((error) => {
      throw isNotFound(error) ? createUnknownMemoryError() : error;
    });
    if (!memory) throw createUnknownMemoryError();
    // An admin token can read every private memory, but the agent may see only those of its configured channel or owner.
    const isInScope = (ownerId && memory.ownerId === ownerId) || memory.sources.some((source) => source.channel === channel);
    if (memory.private && !isInScope && (messages.length > 0 || memory.ownerId)) throw createUnknownMemoryError();
    return {
      state: State[memory.state].toLowerCase(),
      origin: Origin[memory.origin].toLowerCase(),
      sources: messages.flatMap(({ source, author, time, text }) =>
        source
          ? [{ id: formatMessageId(source), channel: source.channel, time: formatIsoTime(time), ...(author && { author }), text }]
          : [],
      ),
      ...(memory.overriddenIds.length > 0 && { overrides: memory.overriddenIds }),
      ...(memory.origin === Origin.WRITTEN && { note: 'It was written down directly, not drawn from messages.' }),
    };
  },
});
