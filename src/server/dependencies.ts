import { Calendar, type Clock, SECOND } from '../core/util/time.js';
import type { Settings } from '../infra/config/settings.js';
import { IndexHealth } from '../infra/jobs/index-health.js';
import { IndexLease } from '../infra/jobs/index-lease.js';
import { JobRunner } from '../infra/jobs/job-runner.js';
import { BudgetEnforcer } from '../infra/models/budget.js';
import { createConsolidationChatModel, createEmbedder, createReranker, createRewriteChatModel } from '../infra/models/create-models.js';
import { UsageMeter } from '../infra/models/usage-meter.js';
import { Indexer } from '../infra/search/indexer.js';
import { openIndex } from '../infra/search/open-index.js';
import { installSearchTracing } from '../infra/search/traced-index.js';
import { RowCache } from '../infra/store/cache/row-cache.js';
import { openPostgres } from '../infra/store/dialects/postgres.js';
import { openSqlite } from '../infra/store/dialects/sqlite.js';
import { createLogger, createThrottledErrorLogger } from '../infra/telemetry/logger.js';
import { startTracing } from '../infra/telemetry/tracing-sdk.js';
import { AccessRecorder } from '../services/recall/access-recorder.js';
import { BackgroundVectors } from '../services/recall/retrieval/background-vectors.js';
import { createEvaluationChat, type EvaluationOptions } from './evaluation.js';
import type { PolledFiles } from './http/polled-files.js';

/** Registers a cleanup function for shutdown. Disposers run in reverse order of registration. */
export type AddDisposer = (dispose: () => unknown) => void;

export type AppDependencies = Awaited<ReturnType<typeof createDependencies>>;

export async function createDependencies(settings: Settings, clock: Clock, addDisposer: AddDisposer, evaluation?: EvaluationOptions) {
  const log = createLogger(settings.LOG_LEVEL);
  addDisposer(await startTracing(log));
  const calendar = new Calendar(settings.TIME_ZONE);
  const leaseMs = settings.LEASE_SECONDS * SECOND;
  const postgresOptions = { timeoutMs: settings.DATABASE_TIMEOUT_SECONDS * SECOND, caFile: settings.DATABASE_CA_FILE };
  const store = await (settings.DATABASE_URL
    ? openPostgres(settings.DATABASE_URL, leaseMs, postgresOptions)
    : openSqlite(settings.DATA_DIR));
  addDisposer(() => store.close());
  const meter = new UsageMeter({ store, clock, calendar });
  const budget = new BudgetEnforcer({ settings, store, meter });
  const rowCache = new RowCache(settings.ROW_CACHE_MB * 2 ** 20);
  addDisposer(() => rowCache.clear());
  const accessRecorder = new AccessRecorder({ store, rowCache, clock });
  addDisposer(() => Promise.all([meter.flush(), accessRecorder.flush()]).catch(createThrottledErrorLogger(log)));
  const baseDeps = {
    settings,
    store,
    meter,
    budget,
    accessRecorder,
    rowCache,
    /** The token and certificate files, by component name. The RPC server adds them when it starts. */
    polledFiles: new Map<string, PolledFiles>(),
    backgroundVectors: new BackgroundVectors(),
    calendar,
    clock,
    log,
    leaseMs,
    evaluation,
  };
  // An evaluation may stop `clock`, but the backoff and Retry-After delays of models must still elapse.
  const modelDeps = evaluation ? { ...baseDeps, ...evaluation, clock: Date.now } : baseDeps;

  const [embedder, chat] = [await createEmbedder(modelDeps), await createConsolidationChatModel(modelDeps)];
  addDisposer(() => embedder?.close());
  const [reranker, rewriteChat] = [await createReranker(modelDeps), await createRewriteChatModel(modelDeps)];
  addDisposer(() => reranker?.close());
  const index = installSearchTracing(await openIndex(settings, store.id, embedder));
  addDisposer(() => index.close());
  const indexLease = new IndexLease({ store, index, leaseMs });
  const indexer = new Indexer({ store, index, embedder, clock });
  const runner = new JobRunner(baseDeps);
  const indexHealth = new IndexHealth({ index, indexLease, runner, isEnabled: settings.ENABLE_SYSTEM });
  // The NATS client is slow to import, so it is loaded only if NATS_URL is set.
  const eventConsumer = settings.NATS_URL && new (await import('./nats/consumer.js')).EventConsumer({ ...baseDeps, runner, embedder });
  const createChat = (groupName: string) => createEvaluationChat(groupName, modelDeps);
  return { ...baseDeps, createChat, embedder, chat, reranker, rewriteChat, index, indexHealth, indexLease, indexer, runner, eventConsumer };
}
