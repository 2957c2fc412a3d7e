// Label values come only from the code or the settings, which bounds cardinality. There is no workspace label: per-workspace cost is in the
// usage ledger.
import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from '@prometheus-io/client';

export const registry = new Registry();
collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 20 });

const createMetricConfig = <Label extends string>(name: string, help: string, labelNames: Label[]) => ({
  name: `memoryd_${name}`,
  help,
  labelNames,
  registers: [registry],
});
const createCounter = <Label extends string>(name: string, help: string, ...labels: Label[]) =>
  new Counter(createMetricConfig(name, help, labels));
const createGauge = <Label extends string>(name: string, help: string, ...labels: Label[]) =>
  new Gauge(createMetricConfig(name, help, labels));
const createDurationHistogram = <Label extends string>(name: string, help: string, ...labels: Label[]) =>
  new Histogram({
    ...createMetricConfig(name, help, labels),
    buckets: [0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120],
  });

// A request class (the label `lane`) is a group of RPCs that share a concurrency limit. See REQUEST_CLASSES.
export const metrics = {
  rpcDuration: createDurationHistogram('rpc_duration_seconds', 'RPC duration in seconds, including rejected requests.', 'method', 'code'),
  overloaded: createCounter('overloaded_total', 'Requests rejected because the concurrency limit was reached, by request class.', 'lane'),
  permitsInUse: createGauge('places_taken', 'Concurrency permits held by in-flight requests, by request class.', 'lane'),
  degraded: createCounter('recall_degraded_total', 'Recall responses that were degraded, by unavailable component.', 'part'),
  events: createCounter('events_total', 'Events received for ingestion, by transport and outcome.', 'via', 'outcome'),
  jobDuration: createDurationHistogram('job_duration_seconds', 'Duration of background job steps in seconds.', 'task'),
  jobFailures: createCounter('job_failures_total', 'Failed background job steps, by error reason.', 'task', 'reason'),
  modelDuration: createDurationHistogram(
    'model_duration_seconds',
    'Duration of chat, embedding and reranking model calls in seconds.',
    'model',
    'purpose',
  ),
  modelCalls: createCounter(
    'model_calls_total',
    'Model calls, by outcome: ok, cut_off (output truncated) or failed.',
    'model',
    'purpose',
    'outcome',
  ),
  modelTokens: createCounter('model_tokens_total', 'Input and output tokens of model calls.', 'model', 'purpose', 'type'),
  modelCost: createCounter(
    'model_cost_usd_total',
    'Cost of model calls in US dollars, excluding calls with an unknown price.',
    'model',
    'purpose',
  ),
  modelUnpriced: createCounter(
    'model_unpriced_calls_total',
    'Model calls with an unknown price, which the cost metric excludes.',
    'model',
    'purpose',
  ),
};

/** Gauges whose values are set on each scrape. */
export const gauges = {
  componentUp: createGauge('part_up', 'Health of each configured component on this replica: 1 if up, 0 if down.', 'part'),
  workspaces: createGauge('workspaces', 'Number of workspaces in the database.'),
  backlog: createGauge('backlog_items', 'Items pending indexing or consolidation, by processing stage.', 'stage'),
  backlogAge: createGauge('backlog_age_seconds', 'Age in seconds of the oldest pending item, by processing stage.', 'stage'),
  quarantinedMessages: createGauge('parked_messages', 'Messages quarantined from consolidation because the chat model failed on them.'),
  rebuilds: createGauge('rebuilds', 'Unfinished rebuild jobs, by state: running or paused.', 'state'),
  rebuildItems: createGauge('rebuild_items', 'Items in unfinished rebuild jobs, by state: done or left.', 'state'),
  natsPending: createGauge('nats_pending_messages', 'NATS JetStream messages that are not yet acknowledged.'),
  deadLetters: createGauge('nats_dead_letters', 'NATS events in the dead-letter stream because they could not be stored.'),
};

// Initialize series to 0: Prometheus's rate() misses the first increment of a series that did not exist before.
for (const part of ['embeddings', 'index', 'reranker', 'rewriting', 'disabled']) metrics.degraded.inc({ part }, 0);

export function countEvents(via: 'rpc' | 'nats', counts: Record<string, number>): void {
  for (const [outcome, count] of Object.entries(counts)) metrics.events.inc({ via, outcome }, count);
}

for (const via of ['rpc', 'nats'] as const) countEvents(via, { accepted: 0, duplicates: 0, conflicts: 0, skipped: 0 });

export function initializeModelMetrics(model: string, purposes: readonly string[]): void {
  for (const purpose of purposes) {
    for (const outcome of ['ok', 'cut_off', 'failed']) metrics.modelCalls.inc({ model, purpose, outcome }, 0);
    for (const type of ['input', 'output']) metrics.modelTokens.inc({ model, purpose, type }, 0);
    for (const counter of [metrics.modelCost, metrics.modelUnpriced]) counter.inc({ model, purpose }, 0);
  }
}
