import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { Phase, State } from '../../src/client/connect.js';
import { DAY } from '../../src/core/util/time.js';
import { createPatternReconciler, createVerbatimExtractor } from '../support/model-scripts.js';
import { startModelServer } from '../support/model-server.mjs';
import { startService } from '../support/service.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';

export const KEY_FACT = 'The spare key is under the flowerpot.';
export const WIFI_FACT = 'Guests use the wifi called Harbour.';
export const MYSQL_FACT = 'The database is MySQL.';
export const POSTGRES_FACT = 'The database is PostgreSQL.';

/**
 * A round is the batches that a rebuild extracts concurrently. A concurrency of 2 gives rounds of 120 messages, and lets consolidation run
 * while one rebuild call is blocked.
 */
export const REBUILD_SETTINGS = {
  MODEL_GROUP_CHAT_CONCURRENCY: 2,
  CONSOLIDATION_MSG_THRESHOLD: 100_000,
  CONSOLIDATION_TIME_THRESHOLD_HOURS: 8760,
};
const LAST_FILLER_TEXT = 'chatter to end with';

/** Mock extractor that proposes each line verbatim, except filler lines (prefix "chatter"). */
export const extractFacts = ({ lines }) => createVerbatimExtractor()({ lines: lines.filter(({ text }) => !text.startsWith('chatter')) });
export const createModelScripts = () => ({ extract: extractFacts, reconcile: createPatternReconciler(/database is (\w+)/) });

/** Returns 121 filler messages, so that the last one is in a later round than every message ingested before them. */
export const createFillerMessages = () =>
  [...Array.from({ length: 120 }, (_, i) => `chatter ${i}`), LAST_FILLER_TEXT].map((text) => createMessage(text, { channel: 'lounge' }));

/** Blocks the next extraction call that contains LAST_FILLER_TEXT. Resolves, once it is blocked, to a function that releases it. */
export function blockLastRound(model) {
  const [blocked, released] = [Promise.withResolvers(), Promise.withResolvers()];
  const { extract } = model;
  model.extract = async (call) => {
    if (call.lines.some(({ text }) => text === LAST_FILLER_TEXT)) {
      model.extract = extract;
      blocked.resolve(released.resolve);
      await released.promise;
    }
    return extract(call);
  };
  onTestFinished(() => released.resolve());
  return blocked.promise;
}

export const collectProgress = (stream) => Array.fromAsync(stream, ({ progress }) => progress);

/** Returns the first progress message that satisfies `predicate`, and stops reading `stream`. */
export async function waitForProgress(stream, predicate = () => true) {
  for await (const { progress } of stream) if (predicate(progress)) return progress;
  throw new Error('the stream ended before any progress message satisfied the predicate');
}

export const isPaused = ({ phase }) => phase === Phase.PAUSED;

/** A workspace client extended with the rebuild RPCs and memory inspection helpers. */
export function createRebuildClient(service, name = undefined) {
  const ws = createWorkspaceClient(service, name);
  const workspace = ws.name;
  const streamRebuild = (fields = {}, options = {}) => service.memory.rebuild({ workspace, ...fields }, options);
  const watchRebuild = (fields = {}, options = {}) => service.memory.watchRebuild({ workspace, ...fields }, options);
  const listMemoriesInState = async (state) => (await ws.listMemories({ state })).toReversed();
  const listAllMemories = async () => (await Promise.all([State.CURRENT, State.REPLACED, State.ARCHIVED].map(listMemoriesInState))).flat();
  return {
    ...ws,
    streamRebuild,
    watchRebuild,
    /** Starts or joins a job, and disconnects after the first progress message. */
    async startRebuild(fields = {}) {
      const controller = new AbortController();
      return waitForProgress(streamRebuild(fields, { signal: controller.signal })).finally(() => controller.abort());
    },
    rebuild: async (fields = {}) => (await collectProgress(streamRebuild(fields))).at(-1),
    waitForRebuildEnd: async () => (await collectProgress(watchRebuild())).at(-1),
    cancelRebuild: async (fields = {}) => (await service.memory.cancelRebuild({ workspace, ...fields })).progress,
    forget: (fields) => service.memory.forget({ workspace, ...fields }),
    updateMemory: (fields) => service.admin.updateMemory({ workspace, ...fields }),
    async ingestAndConsolidate(...events) {
      await ws.ingest(...events);
      await ws.consolidate();
    },
    /** Returns `[text, ...sourceIds]` for each memory in `state`, sorted. */
    listMemorySources: async (state = State.CURRENT) =>
      (await listMemoriesInState(state)).map(({ text, sources }) => [text, ...sources.map(({ id }) => id)]).sort(),
    listAllMemories,
    /** Returns a matcher for a later `listAllMemories()` result that tolerates a small decay in strength. */
    snapshotMemories: async () => (await listAllMemories()).map((memory) => ({ ...memory, strength: expect.closeTo(memory.strength, 3) })),
  };
}

/** Starts one service for the test file. Each test calls the returned function to get a new workspace and reset the mock model. */
export function setUpSharedService(settings = {}) {
  let model = null;
  let service = null;
  let embed = null;
  beforeAll(async () => {
    model = await startModelServer();
    embed = model.embed;
    service = await startService({ ...model.chatSettings, ...model.embeddingSettings, ...REBUILD_SETTINGS, ...settings });
  });
  afterAll(async () => {
    await service?.stop();
    await model.stop();
  });
  return () => {
    Object.assign(model, createModelScripts(), { embed, calls: [] });
    const ws = createRebuildClient(service);
    // Keeps the workspace's jobs from calling the model during the next test. Fails harmlessly if it was never created.
    onTestFinished(() => service.admin.deleteWorkspace({ workspace: ws.name }).catch(() => {}));
    const createDatedMessage = (text, id, daysAgo = 1, fields = {}) =>
      createMessage(text, { id, time: service.now() - daysAgo * DAY, ...fields });
    /** Runs a rebuild, and calls `concurrentAction` once every message before the filler is staged. Returns the final progress. */
    async function runDuringRebuild(concurrentAction, fields = {}) {
      const blocked = blockLastRound(model);
      await ws.startRebuild(fields);
      const release = await blocked;
      await concurrentAction();
      release();
      return ws.waitForRebuildEnd();
    }
    return { model, service, ws, createDatedMessage, runDuringRebuild };
  };
}
