import { State } from '../../src/client/connect.js';
import { createPatternReconciler } from '../support/model-scripts.js';
import { startTestService } from '../support/service.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';

export const KEYWORDS_ONLY = { EMBEDDING_MODEL_GROUP: 'none' };

/** These tests run in the PostgreSQL project. An empty `DATABASE_URL` selects SQLite instead. */
export const getStoreSettings = (kind) => (kind === 'embedded' ? { DATABASE_URL: '' } : {});

export const startServiceOnStore = (kind, settings) => startTestService({ ...getStoreSettings(kind), ...settings });

export const exportRecords = async ({ admin }, workspace, fields = {}) =>
  (await Array.fromAsync(admin.export({ workspace, ...fields }))).flatMap(({ records }) => records);

export async function* toAsyncStream(requests) {
  yield* requests;
}

export async function* streamImportRequests(workspace, records, recordsPerRequest = 500) {
  for (let i = 0; i < records.length; i += recordsPerRequest) yield { workspace, records: records.slice(i, i + recordsPerRequest) };
}

export const importRecords = ({ admin }, workspace, records, recordsPerRequest = 500) =>
  admin.import(streamImportRequests(workspace, records, recordsPerRequest));

export const getRecordValues = (records, kind) => records.flatMap(({ record }) => (record.case === kind ? record.value : []));

/** Lists the memories in every state. `strength` is rounded, because it decays between calls. */
export async function listAllMemories(ws) {
  const memories = await Promise.all([State.CURRENT, State.REPLACED, State.ARCHIVED].map((state) => ws.listMemories({ state })));
  return memories.flat().map((memory) => ({ ...memory, strength: memory.strength.toFixed(3) }));
}

export const listCurrentTexts = async (ws) => (await ws.listMemories()).map(({ text }) => text).sort();

/** Model scripts: each line that starts with "Note:" becomes a memory, and memories that name a database supersede each other. */
export const NOTE_SCRIPTS = {
  extract: ({ lines }) =>
    lines.flatMap(({ n, text }) => (text.startsWith('Note: ') ? { text: text.slice(6), kind: 'decision', sources: [n] } : [])),
  reconcile: createPatternReconciler(/database is (\w+)/),
};

export const createNote = (id, text, day, fields = {}) =>
  createMessage(`Note: ${text}`, { id, channel: id, time: Date.UTC(2024, 2, day), author: `Author of ${id}`, ...fields });

/** Creates a workspace with the supersession chain MySQL -> Oracle -> PostgreSQL, each memory from a separate channel. */
export async function createSupersessionChain(service) {
  const ws = createWorkspaceClient(service);
  for (const [i, name] of ['MySQL', 'Oracle', 'PostgreSQL'].entries()) {
    await ws.ingest(createNote(name, `The database is ${name}.`, i + 1));
    await ws.consolidate();
  }
  return ws;
}
