import { createSystemDisabledError, DOCTOR_REMEDY, getErrorMessage, hasErrorReason, ServiceError } from '../../core/api/errors.js';
import { LANGUAGE_BY_SCRIPT } from '../../core/text/script-detection.js';
import { collapseWhitespace, truncateText } from '../../core/text/strings.js';
import { SECOND, withTimeout } from '../../core/util/time.js';
import type { Settings } from '../../infra/config/settings.js';
import type { JobName, JobRunner } from '../../infra/jobs/job-runner.js';
import type { ChatModel } from '../../infra/models/chat/chat-model.js';
import { rewriteQuery } from '../../infra/models/chat/query-rewriter.js';
import type { Embedder } from '../../infra/models/embedding/embedder.js';
import type { Reranker } from '../../infra/models/reranking/reranker.js';
import { type ModelCallContext, SELF_TEST_CONTEXT } from '../../infra/models/usage-meter.js';
import type { SearchIndex } from '../../infra/search/search-index.js';
import type { Store } from '../../infra/store/store.js';

interface DiagnoseDependencies {
  settings: Settings;
  store: Store;
  runner: JobRunner;
  index: SearchIndex;
  embedder: Embedder | undefined;
  reranker: Reranker | undefined;
  chat: ChatModel | undefined;
  rewriteChat: ChatModel | undefined;
  canExtract(chat: ChatModel, context: ModelCallContext): Promise<boolean>;
  polledFiles: ReadonlyMap<string, { loadError: ServiceError | undefined }>;
  indexHealth: { checkHealth(): Promise<void> };
  eventConsumer: { checkHealth(): Promise<{ waiting: number; deadLetters: number }> } | undefined;
}

interface CheckResult {
  ok: boolean;
  detail: string;
  remedy?: string | undefined;
  loading?: boolean;
  /** Default: `LOADING` if `loading`, and otherwise `OK`. */
  reasonCode?: string | undefined;
}

const CHECK_TIMEOUT_MS = 20 * SECOND;
const MAX_CAUSE_LENGTH = 300;

/** Converts `error` to a failed check. The provider's error text is included, with API keys masked: checks send no user text. */
function toFailedCheck(error: unknown, { groups }: Settings, defaultRemedy: string): CheckResult {
  const { problem, remedy = defaultRemedy } =
    error instanceof ServiceError ? error : { problem: getErrorMessage(error), remedy: undefined };
  let cause =
    error instanceof ServiceError && error.cause && !problem.includes(getErrorMessage(error.cause)) ? getErrorMessage(error.cause) : '';
  for (const { API_KEY } of groups.values()) if (API_KEY) cause = cause.replaceAll(API_KEY, '…');
  const reasonCode = error instanceof ServiceError ? error.reason : 'INTERNAL';
  return {
    ok: false,
    reasonCode,
    detail: cause ? `${problem} (${truncateText(collapseWhitespace(cause), MAX_CAUSE_LENGTH)})` : problem,
    remedy,
  };
}

/** A model can pass its self-test and still fail real work, for example by timing out on full batches. Returns that failure, if any. */
function findJobFailure({ runner }: DiagnoseDependencies, jobs: JobName[]): CheckResult | undefined {
  const error = jobs.flatMap((job) => runner.listCurrentErrors(job)).find((failure) => hasErrorReason(failure, 'MODEL_UNAVAILABLE'));
  if (!error) return undefined;
  // The provider's error text in `cause` may quote the job's input, so it is omitted.
  const detail = `passes its self-test, but the last background job failed: ${error.problem}`;
  return {
    ok: false,
    reasonCode: error.reason,
    detail,
    remedy: (error.remedy !== DOCTOR_REMEDY && error.remedy) || "check the model's server; the job is retried within five minutes",
  };
}

async function checkEmbeddings({ embedder, settings }: DiagnoseDependencies): Promise<Record<string, CheckResult>> {
  if (!embedder)
    return {
      embeddings: {
        ok: true,
        reasonCode: 'NOT_CONFIGURED',
        detail: 'none: recall is by keyword only',
        remedy: 'to enable vector search, set MEMORY_EMBEDDING_MODEL_GROUP',
      },
    };
  try {
    const calibration = await withTimeout(CHECK_TIMEOUT_MS, embedder.runSelfTest(AbortSignal.timeout(CHECK_TIMEOUT_MS)));
    if (!calibration)
      return {
        embeddings: {
          ok: false,
          loading: true,
          detail: `${embedder.name} is still loading`,
          remedy: 'wait until the model has loaded; until then, recall is by keyword only',
        },
      };
    const unsupportedLanguages = Object.entries(LANGUAGE_BY_SCRIPT).flatMap(([script, language]) =>
      script in calibration.scripts ? [] : language,
    );
    return {
      embeddings: {
        ok: true,
        reasonCode: unsupportedLanguages.length > 0 ? 'LIMITED' : 'OK',
        detail: `${embedder.name} responds${unsupportedLanguages.length > 0 ? `; ${unsupportedLanguages.join(' and ')} text is recalled by keyword only` : ''}`,
        remedy:
          unsupportedLanguages.length > 0
            ? 'for vector search in these languages, set MEMORY_LOCAL_MODEL or MEMORY_EMBEDDING_MODEL_GROUP to a multilingual model'
            : undefined,
      },
      dimension: { ok: true, detail: String(calibration.dimension) },
    };
  } catch (error) {
    const result = toFailedCheck(error, settings, 'check MEMORY_EMBEDDING_MODEL_GROUP and the settings of its model');
    return hasErrorReason(error, 'WRONG_DIMENSION')
      ? { embeddings: { ok: true, detail: `${embedder.name} responds` }, dimension: result }
      : { embeddings: result };
  }
}

async function checkChat({ chat, canExtract, settings }: DiagnoseDependencies): Promise<CheckResult> {
  if (!chat) {
    return {
      ok: true,
      reasonCode: 'NOT_CONFIGURED',
      detail: 'none: messages are recalled verbatim, and no memories are extracted',
      remedy: 'to extract memories, define a model group and set MEMORY_CONSOLIDATION_MODEL_GROUP to its name',
    };
  }
  const { envPrefix, settings: modelGroup } = chat.primary;
  const { notice } = chat.promptLimits;
  try {
    return (await canExtract(chat.withoutFallbacks(), { ...SELF_TEST_CONTEXT, signal: AbortSignal.timeout(CHECK_TIMEOUT_MS) }))
      ? {
          ok: true,
          reasonCode: notice ? 'LIMITED' : 'OK',
          detail: `${modelGroup.MODEL} responds${notice ? `; ${notice.detail}` : ''}`,
          remedy: notice?.remedy,
        }
      : {
          ok: false,
          reasonCode: 'INVALID_REPLY',
          detail: `${modelGroup.MODEL} responds, but not with JSON in the requested format`,
          remedy: `set ${envPrefix}_MODEL to a more capable model, or raise its output limit in ${envPrefix}_EXTRA_BODY`,
        };
  } catch (error) {
    return toFailedCheck(
      error,
      settings,
      `check the ${envPrefix}_* settings; a null in ${envPrefix}_EXTRA_BODY removes a field that the provider rejects`,
    );
  }
}

async function checkReranker({ reranker, settings }: DiagnoseDependencies): Promise<CheckResult> {
  if (!reranker)
    return { ok: true, reasonCode: 'NOT_CONFIGURED', detail: 'none', remedy: 'to enable reranking, set MEMORY_RERANK_MODEL_GROUP' };
  const remedy = 'check MEMORY_RERANK_MODEL_GROUP and the settings of its model';
  const signal = AbortSignal.timeout(CHECK_TIMEOUT_MS);
  try {
    return (await reranker.runSelfTest(signal))
      ? { ok: true, detail: `${reranker.name} responds` }
      : { ok: false, reasonCode: 'INVALID_REPLY', detail: `${reranker.name} responds, but does not rank the relevant text first`, remedy };
  } catch (error) {
    if (!signal.aborted) return toFailedCheck(error, settings, remedy);
    return {
      ok: false,
      loading: true,
      detail: `${reranker.name} did not respond within ${CHECK_TIMEOUT_MS / SECOND} s and may still be loading`,
      remedy: 'run the check again; until the model responds, recall skips reranking',
    };
  }
}

async function checkRewriting({ rewriteChat, settings }: DiagnoseDependencies): Promise<CheckResult> {
  if (!rewriteChat) return { ok: true, reasonCode: 'NOT_CONFIGURED', detail: 'none: queries are not rewritten' };
  const remedy = 'set MEMORY_REWRITE_MODEL_GROUP to a fast, capable model, or to none';
  const context = { workspaceId: SELF_TEST_CONTEXT.workspaceId, purpose: 'check', signal: AbortSignal.timeout(CHECK_TIMEOUT_MS) } as const;
  const { MODEL } = rewriteChat.primary.settings;
  const startedAt = performance.now();
  try {
    await rewriteQuery(rewriteChat.withoutFallbacks(), { query: 'When is it?', recent: ['We planned a meeting.'] }, context);
    return performance.now() - startedAt < settings.ENHANCED_RETRIEVAL_TIMEOUT_SECONDS * SECOND
      ? { ok: true, detail: `${MODEL} responds` }
      : {
          ok: false,
          reasonCode: 'MODEL_TIMEOUT',
          detail: `${MODEL} responds, but not within MEMORY_ENHANCED_RETRIEVAL_TIMEOUT_SECONDS`,
          remedy,
        };
  } catch (error) {
    return toFailedCheck(error, settings, remedy);
  }
}

async function checkEnhancedRetrieval(deps: DiagnoseDependencies): Promise<Record<string, CheckResult>> {
  if (!deps.settings.ENABLE_ENHANCED_RETRIEVAL) return {};
  const [reranker, rewriting] = await Promise.all([checkReranker(deps), checkRewriting(deps)]);
  return { reranker, rewriting };
}

async function checkNats({ eventConsumer, settings }: DiagnoseDependencies): Promise<Record<string, CheckResult>> {
  if (!eventConsumer) return {};
  const nats = await eventConsumer.checkHealth().then(
    ({ waiting, deadLetters }): CheckResult => ({
      ok: true,
      detail: `${waiting} pending messages, ${deadLetters} dead letters`,
      remedy: deadLetters > 0 ? 'find the affected workspaces in the log, and call ListFailures for the reasons' : undefined,
    }),
    (error) => toFailedCheck(error, settings, ''),
  );
  return { nats };
}

async function checkStore({ store, settings }: DiagnoseDependencies): Promise<CheckResult> {
  try {
    const isComplete = await withTimeout(
      CHECK_TIMEOUT_MS,
      store.health.runAllProbes().then(() => true),
    );
    if (isComplete) return { ok: true, detail: store.dialect };
    await store.health.checkFaults();
    return { ok: true, detail: `${store.dialect}; the integrity check is still running`, remedy: 'check /readyz later for its result' };
  } catch (error) {
    return toFailedCheck(error, settings, 'see the service log');
  }
}

function checkIndex({ index, indexHealth, settings }: DiagnoseDependencies): Promise<CheckResult> {
  const getRemedy = (error: unknown) =>
    hasErrorReason(error, 'INDEX_LOST')
      ? 'wait until `memoryd workspaces` shows no unindexed items; the index is restored from the store'
      : 'check that the index directory in MEMORY_DATA_DIR and its files are writable, and that its disk has free space';
  return indexHealth.checkHealth().then(
    () => ({ ok: true, detail: index.identity.split(' ')[0] ?? '' }),
    (error) => toFailedCheck(error, settings, getRemedy(error)),
  );
}

export async function diagnose(deps: DiagnoseDependencies) {
  const { settings, embedder } = deps;
  const [store, index, stream, embeddings, chat, enhanced] = await Promise.all([
    checkStore(deps),
    checkIndex(deps),
    checkNats(deps),
    checkEmbeddings(deps),
    checkChat(deps),
    checkEnhancedRetrieval(deps),
  ]);
  const embeddingsFailure = embeddings.embeddings?.ok && !embedder?.isHealthy && findJobFailure(deps, ['vectors']);
  const chatFailure = chat.ok && deps.chat?.lastFailure && findJobFailure(deps, ['consolidate', 'rebuild']);
  // No job is left to clear an earlier failure, so the self-test does.
  if (chat.ok && !chatFailure) deps.chat?.recordValidReply();
  const results: Record<string, CheckResult> = {
    switch: settings.ENABLE_SYSTEM ? { ok: true, detail: 'on' } : toFailedCheck(createSystemDisabledError(), settings, ''),
    store,
    index,
    ...stream,
    ...embeddings,
    ...(embeddingsFailure && { embeddings: embeddingsFailure }),
    chat: chatFailure || chat,
    ...enhanced,
  };
  for (const [name, { loadError }] of deps.polledFiles)
    results[name] = loadError
      ? toFailedCheck(loadError, settings, 'correct the file; it is reloaded every second')
      : { ok: true, detail: 'loaded' };
  return { checks: Object.entries(results).map(([name, result]) => ({ name, reasonCode: result.loading ? 'LOADING' : 'OK', ...result })) };
}
