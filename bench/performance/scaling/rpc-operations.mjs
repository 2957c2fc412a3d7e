// Operations for the RPCs. ../scaling.mjs defines an operation's fields.
import assert from 'node:assert/strict';
import { Dimension, Mode, Phase, State, timestampDate, timestampFromDate } from '../../../dist/client/connect.js';
import { isSuccessfulRecall, readFinalProgress } from '../../lib/fixtures.mjs';
import { generateImportRequests } from '../../lib/import-requests.mjs';
import { LANGUAGES, toMessageEvent, toSource } from '../../lib/multilingual-corpus.mjs';
import { workspace } from './workspace-fixture.mjs';

/**
 * `request` holds the fields other than `workspace`, or is a function that prepares the fixture and returns them. `read` consumes a
 * streaming response.
 */
function defineRpc(name, variant, request, isCorrect, { read = (response) => response, client = 'service', ...options } = {}) {
  const method = name[0].toLowerCase() + name.slice(1);
  return {
    ...{ interfaceName: 'rpc', name, variant, isCorrect, ...options },
    prepare: async (fixture) => ({ workspace, ...(typeof request === 'function' ? await request(fixture) : request) }),
    run: (fixture, fields) => read((fixture[client].memory[method] ?? fixture[client].admin[method])(fields)),
  };
}

const LINEAR = { isLinear: true };
const STREAMED = { read: readFinalProgress };
const hasEntries = (field) => (response) => response[field].length > 0;
const isDone = ({ phase, total }) => phase === Phase.DONE && total > 0;
const isSearchable = ({ accepted, searchable }) => accepted === 1 && searchable;
const isForgotten = ({ messages, memories, indexPending }) => messages + memories > 0 && !indexPending;
const mapLanguages = (defineOperation) => Object.keys(LANGUAGES).map(defineOperation);

/** Builds a request with `formatQuery`, after asserting that Recall reports `explanationField` for a query of that form. */
const createQueryPreparer = (explanationField, formatQuery) => async (fixture) => {
  const query = formatQuery(fixture.pickMessage());
  const { explanation } = await fixture.service.memory.recall({
    workspace,
    query: formatQuery(fixture.pickMessage()),
    explain: true,
    peek: true,
  });
  assert(explanation[explanationField].length > 0, `Recall found no ${explanationField} in a query like ${query}`);
  return { query };
};
const prepareDateQuery = createQueryPreparer('periods', ({ time, query }) => `${timestampDate(time).toISOString().slice(0, 10)} ${query}`);
const prepareSpeakerQuery = createQueryPreparer('speakers', ({ author, query }) => `What did ${author} say about ${query}`);

const prepareEdit = async (fixture) => ({
  events: [
    toMessageEvent({ ...(await fixture.ingestMessages()), text: fixture.generateMessage().text, editTime: timestampFromDate(new Date()) }),
  ],
});
const prepareDeletion = async (fixture) => ({ events: [{ event: { case: 'deletion', value: toSource(await fixture.ingestMessages()) } }] });
const prepareNewAuthor = async (fixture) => ({
  authorId: (await fixture.ingestMessages(1, { authorId: fixture.generateMessage().id })).authorId,
});
/** Stores a tagged message and memory of a new owner. */
async function prepareOwner({ service, generateMessage }) {
  const { id: ownerId, text, query } = generateMessage();
  const fields = { text, ownerId, tags: [ownerId] };
  await service.memory.ingest({ workspace, events: [{ event: { case: 'message', value: fields } }] });
  await service.admin.createMemory({ workspace, ...fields });
  return { ...fields, query };
}
const pickOwnerFields =
  (...names) =>
  async (fixture) =>
    Object.fromEntries(Object.entries(await prepareOwner(fixture)).filter(([name]) => names.includes(name)));
const prepareTaggedMessage = (fixture) => fixture.ingestMessages(1, { tags: ['rare'] }).then(() => ({ tags: ['rare'] }));
async function prepareMemberMemory(fixture) {
  const { id: subjectId, text } = fixture.generateMessage();
  await fixture.service.admin.createMemory({ workspace, text, subjectId });
  return { subjectId };
}
const preparePinnedMemory = (fixture) => fixture.createMemory({ pinned: true }).then(() => ({ pinned: true }));
/** A pinned memory would be in the context block of every later Recall. */
async function unpinMemories({ service: { admin } }) {
  for (const { id } of (await admin.listMemories({ workspace, pinned: true })).memories)
    await admin.updateMemory({ workspace, id, pinned: false });
}
function prepareKeyedMemory(fixture) {
  const { id, text } = fixture.generateMessage();
  return { text, time: fixture.pickMessage().time, idempotencyKey: id };
}
async function prepareConditionalUpdate(fixture) {
  const { id, etag } = (await fixture.service.admin.getMemory({ workspace, id: await fixture.createMemory() })).memory;
  return { id, etag, text: fixture.generateMessage().text };
}
/** The first estimate loads the tokenizer, so a small estimate runs first as a warm-up. */
const prepareEstimate = (fixture) =>
  readFinalProgress(fixture.service.memory.rebuild({ workspace, lookbackDays: 1, validateOnly: true })).then(() => ({
    allHistory: true,
    validateOnly: true,
  }));
const readFooter = async (stream) => (await Array.fromAsync(stream, ({ records }) => records.at(-1))).at(-1).record.value;

/** Populates the workspace, so it runs regardless of `--only`. */
export const POPULATE_OPERATION = {
  ...{ interfaceName: 'rpc', name: 'Import', variant: 'until searchable', isLinear: true, isOnce: true },
  run: (fixture) =>
    fixture.service.admin.import(generateImportRequests(workspace, fixture.messages, fixture.memories)).finally(fixture.waitUntilIndexed),
  isCorrect: ({ events, memories }, fixture) => events.added === fixture.size && memories.added === fixture.memories.length,
};

// biome-ignore format: one operation to a line
export const RPC_OPERATIONS = [
  ...mapLanguages((language) => defineRpc('Recall', language, (fixture) => ({ query: fixture.pickQuery(language) }), isSuccessfulRecall)),
  defineRpc('Recall', 'by gRPC', (fixture) => ({ query: fixture.pickQuery() }), isSuccessfulRecall, { client: 'grpc' }),
  defineRpc('Recall', 'a date', prepareDateQuery, isSuccessfulRecall),
  defineRpc('Recall', 'a speaker', prepareSpeakerQuery, isSuccessfulRecall),
  defineRpc('Recall', 'explain', (fixture) => ({ query: fixture.pickQuery(), explain: true }), (response) => isSuccessfulRecall(response) && response.explanation),
  defineRpc('Recall', 'enhanced', (fixture) => ({ query: fixture.pickQuery(), enhanced: true }), isSuccessfulRecall),
  defineRpc('GetWorkspace', '', {}, (response, fixture) => response.workspace.messages >= fixture.size),
  defineRpc('ListWorkspaces', '', {}, hasEntries('workspaces')),
  defineRpc('UpdateWorkspace', '', { timeZone: 'UTC' }, (response) => response.workspace.settings.timeZone === 'UTC'),
  defineRpc('ListMessages', 'a page', { pageSize: 20 }, hasEntries('messages')),
  defineRpc('ListMessages', 'a channel', (fixture) => ({ channel: fixture.pickMessage().channel, pageSize: 5 }), hasEntries('messages')),
  defineRpc('ListMessages', 'around a source', (fixture) => ({ around: toSource(fixture.pickMessage()), pageSize: 5 }), hasEntries('messages')),
  defineRpc('ListMessages', 'a time range', (fixture) => ({ endTime: fixture.messages[Math.floor(fixture.size / 2)].time, pageSize: 20 }), hasEntries('messages')),
  defineRpc('ListMessages', 'an author', (fixture) => ({ authorId: fixture.pickMessage().authorId, pageSize: 20 }), hasEntries('messages'), LINEAR),
  defineRpc('ListMessages', 'search', (fixture) => ({ query: fixture.messages[0].text }), hasEntries('messages'), LINEAR),
  defineRpc('ListChannels', '', {}, hasEntries('channels')),
  defineRpc('ListMembers', '', {}, hasEntries('members')),
  defineRpc('ListMemories', 'a page', { pageSize: 20 }, hasEntries('memories')),
  defineRpc('ListMemories', 'search', (fixture) => ({ query: fixture.memories[0].text }), hasEntries('memories'), LINEAR),
  defineRpc('ListMemories', 'archived', (fixture) => fixture.createMemory({ archived: true }).then(() => ({ state: State.ARCHIVED })), hasEntries('memories')),
  defineRpc('ListMemories', 'a member', prepareMemberMemory, hasEntries('memories')),
  defineRpc('ListMemories', 'pinned', preparePinnedMemory, hasEntries('memories'), { after: unpinMemories }),
  defineRpc('GetMemory', '', (fixture) => ({ id: fixture.pickMemoryId() }), hasEntries('messages')),
  defineRpc('CreateMemory', '', (fixture) => ({ text: fixture.generateMessage().text }), ({ memory }) => memory.id),
  defineRpc('CreateMemory', 'idempotent, backdated', prepareKeyedMemory, ({ memory }) => memory.id),
  defineRpc('UpdateMemory', 'an etag', prepareConditionalUpdate, ({ memory }) => memory.text),
  defineRpc('UpdateMemory', '', async (fixture) => ({ id: await fixture.createMemory(), text: fixture.generateMessage().text }), ({ memory }) => memory.text),
  defineRpc('GetUsage', '', { groupBy: [Dimension.DAY, Dimension.PURPOSE] }, hasEntries('rows')),
  defineRpc('GetCaller', '', {}, ({ role }) => role === 'admin'),
  defineRpc('Diagnose', '', {}, ({ checks }) => checks.length > 0 && checks.every(({ ok }) => ok)),
  defineRpc('Export', '', {}, ({ events }, fixture) => events >= fixture.size, { read: readFooter, ...LINEAR }),
  defineRpc('Rebuild', 'estimate, all', prepareEstimate, isDone, { ...STREAMED, ...LINEAR }),
  defineRpc('Rebuild', 'extract a week', { lookbackDays: 7 }, (progress) => isDone(progress) && progress.memories > 0, STREAMED),
  defineRpc('WatchRebuild', 'a finished one', {}, isDone, STREAMED),
  // The operations below add messages to the most recent day.
  ...mapLanguages((language) => defineRpc('Ingest', language, (fixture) => ({ events: [toMessageEvent(fixture.generateMessage({ language }))] }), isSearchable)),
  defineRpc('Ingest', 'an edit', prepareEdit, isSearchable),
  defineRpc('Ingest', 'a deletion', prepareDeletion, ({ accepted }) => accepted === 1),
  defineRpc('Recall', 'an owner', pickOwnerFields('ownerId', 'query'), isSuccessfulRecall, { rounds: 5 }),
  defineRpc('Recall', 'an owner and a tag', pickOwnerFields('ownerId', 'tags', 'query'), isSuccessfulRecall, { rounds: 5 }),
  defineRpc('ListMessages', 'an owner', pickOwnerFields('ownerId'), hasEntries('messages'), { rounds: 5 }),
  defineRpc('ListMessages', 'a rare tag', prepareTaggedMessage, hasEntries('messages'), { ...LINEAR, rounds: 5 }),
  defineRpc('ListMemories', 'an owner', pickOwnerFields('ownerId'), hasEntries('memories'), { rounds: 5 }),
  defineRpc('Export', 'an owner', pickOwnerFields('ownerId'), ({ events }) => events === 1, { read: readFooter, rounds: 5 }),
  defineRpc('Forget', 'an owner', pickOwnerFields('ownerId'), isForgotten, { rounds: 5 }),
  defineRpc('Consolidate', 'estimate', (fixture) => fixture.ingestMessages().then(() => ({ validateOnly: true })), ({ messages }) => messages > 0, { rounds: 5 }),
  defineRpc('Consolidate', '50 messages', (fixture) => fixture.ingestMessages(50).then(() => ({})), ({ messages, created }) => messages >= 50 && created > 0, { rounds: 3 }),
  defineRpc('GetSummary', '', (fixture) => fixture.refreshSummaries(), hasEntries('summaries')),
  defineRpc('ListFailures', '', (fixture) => fixture.addQuarantinedMessage().then(() => ({})), hasEntries('failures'), { rounds: 5 }),
  defineRpc('RetryFailures', '', async (fixture) => ({ ids: [await fixture.addQuarantinedMessage()] }), ({ retried }) => retried === 1, { rounds: 5 }),
  defineRpc('Prune', 'dry run, all decayed', { validateOnly: true, now: timestampFromDate(new Date('2100-01-01')) }, hasEntries('sample'), LINEAR),
  defineRpc('Prune', 'one decayed memory', (fixture) => fixture.addDecayedMemory(), ({ memories }) => memories === 1, { ...LINEAR, rounds: 5 }),
  defineRpc('Forget', 'dry run, a channel', { channel: 'channel-0', validateOnly: true }, isForgotten, LINEAR),
  defineRpc('Forget', 'a message', async (fixture) => ({ sources: [toSource(await fixture.ingestMessages())] }), isForgotten),
  defineRpc('Forget', 'a memory', async (fixture) => ({ memoryIds: [await fixture.createMemory()] }), isForgotten),
  defineRpc('Forget', 'an author of one message', prepareNewAuthor, isForgotten),
  defineRpc('CancelRebuild', '', (fixture) => fixture.startBlockedRebuild(), ({ progress }) => progress.phase === Phase.CANCELLED, { rounds: 3 }),
  defineRpc('ListRebuilds', '', {}, hasEntries('rebuilds')),
  defineRpc('Rebuild', 'reindex', { mode: Mode.REINDEX }, isDone, { ...STREAMED, ...LINEAR, isOnce: true }),
];

/** Must run after every operation that needs the workspace. */
export const DELETE_OPERATION = defineRpc('DeleteWorkspace', '', {}, ({ indexPending }) => !indexPending, { ...LINEAR, isOnce: true });
