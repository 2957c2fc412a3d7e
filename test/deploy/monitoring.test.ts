import { expect, onTestFinished, test } from 'vitest';
import { createTestBackend } from '../support/backend.js';
import { spawnService } from '../support/cli.js';
import { startTestModel } from '../support/model.js';
import { createVerbatimExtractor } from '../support/model-scripts.js';
import { startTestNats } from '../support/nats.js';
import { startPrometheus } from '../support/servers/prometheus.mjs';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';
import { MONITORING_VALUES, renderChart } from './tools.js';

const TARGET_LABELS = { namespace: 'agents', job: 'memoryd' };
const DASHBOARD_VARIABLES = { ...TARGET_LABELS, __rate_interval: '5m', __range: '1h' };
const substituteVariables = (query) => query.replace(/\$(\w+)/g, (_, name) => DASHBOARD_VARIABLES[name]);

/** Starts a service scraped by Prometheus, and triggers the operations and failures that the dashboard and alerts query. */
async function startScrapedService() {
  const [nats, model] = [await startTestNats(), await startTestModel({ extract: createVerbatimExtractor() })];
  const service = await spawnService({
    ...(await createTestBackend()),
    ...nats.settings,
    ...model.chatSettings,
    ...model.embeddingSettings,
    MODEL_GROUP_CHAT_INPUT_PRICE: 1,
    MODEL_GROUP_CHAT_OUTPUT_PRICE: 4,
    CONSOLIDATION_MSG_THRESHOLD: 1,
    DAILY_TOKEN_BUDGET: 1,
  });
  const prometheus = await startPrometheus(service.httpUrl, TARGET_LABELS);
  onTestFinished(prometheus.remove);
  const waitForSeries = (selector) =>
    expect.poll(async () => (await prometheus.query(selector)).length, { message: selector }).toBeGreaterThan(0);
  await waitForSeries('up == 1');

  const ws = createWorkspaceClient(service, 'acme');
  await ws.ingest(createMessage('We release on Thursdays.'));
  await expect.poll(() => ws.listMemories()).toHaveLength(1);
  await nats.publish('acme', createMessage('The first message has spent the budget.'));
  await waitForSeries('memoryd_job_failures_total{reason="BUDGET_SPENT"}');

  model.extract = () => ({ status: 503 });
  const failingWorkspace = createWorkspaceClient(service, 'unlucky');
  await failingWorkspace.ingest(createMessage('The chat model is down.'));
  await expect(failingWorkspace.consolidate()).rejects.toThrow(/unavailable/);
  await waitForSeries('memoryd_job_failures_total{reason!="BUDGET_SPENT"}');

  /** `histogram_quantile` has a value only if the histogram grows between two scrapes. */
  async function generateTraffic() {
    await ws.ingest(createMessage(`Note ${Math.random()}`));
    await ws.recall(`When do we release? ${Math.random()}`);
  }
  return { prometheus, generateTraffic };
}

test('every dashboard query and every alert selector returns data from a running service', async () => {
  const [{ prometheus, generateTraffic }, { ConfigMap, PrometheusRule }] = await Promise.all([
    startScrapedService(),
    renderChart(MONITORING_VALUES),
  ]);
  expect(ConfigMap.metadata.labels.grafana_dashboard).toBe('1');
  const { panels, templating } = JSON.parse(ConfigMap.data['memoryd.json']);
  const targets = panels.flatMap((panel) => panel.targets ?? []);
  const { rules } = PrometheusRule.spec.groups[0];
  expect(Math.min(targets.length, rules.length)).toBeGreaterThan(10);

  // Also queries each selector separately, so that a fallback in an expression cannot hide a missing metric.
  const selectors = [...targets, ...rules].flatMap(({ expr }) => expr.match(/\w+\{.*?\}/gs));
  const queries = [...targets, ...Array.from(new Set(selectors), (expr) => ({ expr }))];
  async function hasData({ expr, legendFormat = '' }) {
    const labels = legendFormat.match(/(?<=\{\{)\w+/g) ?? [];
    const series = await prometheus.query(substituteVariables(expr));
    return series.some(({ metric, value }) => Number.isFinite(Number(value[1])) && labels.every((label) => metric[label]));
  }
  async function findEmptyQueries() {
    await generateTraffic();
    const results = await Promise.all(queries.map(hasData));
    return queries.filter((_, i) => !results[i]);
  }
  await expect.poll(findEmptyQueries, { interval: 500 }).toEqual([]);

  const queryVariables = templating.list.filter(({ type }) => type === 'query');
  const labelValues = queryVariables.map(async ({ name, query }) => {
    const [, selector, label] = /^label_values\((.*), (\w+)\)$/.exec(substituteVariables(query));
    return [name, ...(await prometheus.listLabelValues(selector, label))];
  });
  expect(await Promise.all(labelValues)).toEqual(Object.entries(TARGET_LABELS));
});
