import { join } from 'node:path';
import { expect, test } from 'vitest';
import { CHART_DIRECTORY, renderChart, runTool } from './tools.js';

const RPC_DURATION_METRIC = 'rpc_duration_seconds';
const BUDGET_SPENT_SERIES = 'job_failures_total{task="consolidate", reason="BUDGET_SPENT"}';
const MODEL_UNAVAILABLE_SERIES = 'job_failures_total{task="vectors", reason="MODEL_UNAVAILABLE"}';

/**
 * Two hours of one-minute samples from a healthy service that has old dead letters and old job failures. In promtool's notation, `AxN`
 * repeats A for N more samples, `A+BxN` adds B for each of them, and `_` is a missing sample.
 */
const HEALTHY_SERIES = {
  'part_up{part="store"}': '1x120',
  'part_up{part="index"}': '1x120',
  [`${RPC_DURATION_METRIC}_count{method="Recall", code="ok"}`]: '0+100x120',
  [`${RPC_DURATION_METRIC}_count{method="Recall", code="unauthenticated"}`]: '0+100x120',
  [`${RPC_DURATION_METRIC}_count{method="Recall", code="internal"}`]: '0+1x120',
  [`${RPC_DURATION_METRIC}_bucket{method="Recall", le="0.1"}`]: '0+200x120',
  [`${RPC_DURATION_METRIC}_bucket{method="Recall", le="5"}`]: '0+201x120',
  [`${RPC_DURATION_METRIC}_bucket{method="Recall", le="+Inf"}`]: '0+201x120',
  'recall_degraded_total{part="disabled"}': '0+50x120',
  'backlog_age_seconds{stage="vectors"}': '5x120',
  'backlog_age_seconds{stage="consolidation"}': '7200x120',
  'nats_pending_messages{}': '50x120',
  'nats_dead_letters{}': '3x120',
  'parked_messages{}': '0x120',
  [BUDGET_SPENT_SERIES]: '1x120',
  [MODEL_UNAVAILABLE_SERIES]: '0x110 1x9',
  'model_unpriced_calls_total{model="small"}': '0x120',
  'rebuilds{state="running"}': '1x120',
  'rebuild_items{state="done"}': '0+10x120',
};

/** Each scenario is [name, series that override `HEALTHY_SERIES`, all alerts expected to fire]. */
const SCENARIOS = [
  ['healthy', {}, []],
  ['no replica', { 'part_up{part="store"}': '1x60', 'part_up{part="index"}': '1x60' }, ['Down']],
  ['the store down', { 'part_up{part="store"}': '1x115 0x4' }, ['StoreDown']],
  ['the index down', { 'part_up{part="index"}': '0x120' }, ['PartDown']],
  ['failing calls', { [`${RPC_DURATION_METRIC}_count{method="Recall", code="internal"}`]: '0+20x120' }, ['CallsFail']],
  ['slow Recalls', { [`${RPC_DURATION_METRIC}_bucket{method="Recall", le="0.1"}`]: '0+100x120' }, ['RecallSlow']],
  ['degraded Recalls', { 'recall_degraded_total{part="embeddings"}': '0+50x120' }, ['RecallDegraded']],
  ['indexing lag', { 'backlog_age_seconds{stage="vectors"}': '0+60x120' }, ['IndexLags']],
  ['consolidation lag', { 'backlog_age_seconds{stage="consolidation"}': '20000+60x120' }, ['ConsolidationLags']],
  ['consumer lag', { 'nats_pending_messages{}': '0+50x120' }, ['ConsumerLags']],
  ['a new dead letter', { 'nats_dead_letters{}': '3x110 4x9' }, ['DeadLetters']],
  ['quarantined messages', { 'parked_messages{}': '2x120' }, ['MessagesParked']],
  ['failing jobs', { [MODEL_UNAVAILABLE_SERIES]: '0+1x120' }, ['JobsFail']],
  ['a budget exhausted for the first time', { [BUDGET_SPENT_SERIES]: '_x110 1x10' }, ['BudgetSpent']],
  ['a budget exhausted again', { [BUDGET_SPENT_SERIES]: '1+1x120' }, ['BudgetSpent']],
  ['unpriced model calls', { 'model_unpriced_calls_total{model="small"}': '0+1x120' }, ['CostUnknown']],
  ['a stalled rebuild', { 'rebuild_items{state="done"}': '40x120' }, ['RebuildStalled']],
];

const createInputSeries = (namespace, series) =>
  Object.entries(series).map(([name, values]) => ({
    series: `memoryd_${name.replace('{', `{job="memoryd", namespace="${namespace}", `)}`,
    values,
  }));

function createRuleTest([name, changes, alerts], namespace = 'agents') {
  const exp_samples = alerts.map((alert) => ({ labels: `{alertname="Memoryd${alert}"}`, value: 1 }));
  return {
    name,
    interval: '1m',
    input_series: [
      ...createInputSeries(namespace, { ...HEALTHY_SERIES, ...changes }),
      ...(namespace === 'agents' ? [] : createInputSeries('agents', HEALTHY_SERIES)),
    ],
    promql_expr_test: [{ expr: 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: '2h', exp_samples }],
  };
}

async function renderRules(without = []) {
  const { spec } = (await renderChart({ prometheusRule: { enabled: true, without } })).PrometheusRule;
  return { file: JSON.stringify(spec), names: spec.groups[0].rules.map(({ alert }) => alert) };
}

test('promtool accepts the rules file and the rules rendered by the chart', async () => {
  const { file, names } = await renderRules();
  const args = ['check', 'rules', join(CHART_DIRECTORY, 'monitoring', 'rules.yaml'), 'chart.json'];
  const { stdout } = await runTool('promtool', args, { 'chart.json': file });
  expect(stdout.match(/SUCCESS: .*/g)).toEqual(Array(2).fill(`SUCCESS: ${names.length} rules found`));
});

test('each alert fires only in its own scenario, and not for another release', async () => {
  const { file, names } = await renderRules();
  expect(new Set(SCENARIOS.flatMap(([, , alerts]) => alerts.map((alert) => `Memoryd${alert}`)))).toEqual(new Set(names));
  const allChanges = Object.assign({}, ...SCENARIOS.map(([, changes]) => changes));
  const tests = [
    ...SCENARIOS.map((scenario) => createRuleTest(scenario)),
    createRuleTest(['another release', allChanges, []], 'elsewhere'),
  ];
  const files = { 'rules.json': file, 'tests.json': JSON.stringify({ rule_files: ['rules.json'], tests }) };
  expect((await runTool('promtool', ['test', 'rules', 'tests.json'], files)).stdout).toContain('SUCCESS');
});

test('prometheusRule.without omits an alert', async () => {
  const [all, filtered] = await Promise.all([renderRules(), renderRules(['MemorydCostUnknown'])]);
  expect(all.names.filter((name) => !filtered.names.includes(name))).toEqual(['MemorydCostUnknown']);
});
