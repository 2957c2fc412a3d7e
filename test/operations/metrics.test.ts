import { expect, test } from 'vitest';
import { createTestBackend } from '../support/backend.js';
import { spawnService } from '../support/cli.js';
import { scrapeMetrics, sumMetric } from '../support/metrics.js';
import { startTestModel } from '../support/model.js';
import { startTestNats } from '../support/nats.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';

const pollMetric = (service, name, labels) =>
  expect.poll(async () => sumMetric(await scrapeMetrics(service), name, labels), { message: name });

test.each(['embedded', 'postgres'])('the gauges track the backlog, dead letters and a rebuild: %s', async (backend) => {
  const [nats, model] = [await startTestNats(), await startTestModel()];
  const { embed } = model;
  const service = await spawnService({
    ...(await createTestBackend(backend)),
    ...nats.settings,
    ...model.chatSettings,
    ...model.embeddingSettings,
  });
  model.embed = () => ({ status: 503 });
  await nats.publish('acme', createMessage('One.'), createMessage('Two.'));
  await nats.publishRaw('acme', 'not JSON');
  await pollMetric(service, 'nats_dead_letters').toBe(1);
  await pollMetric(service, 'nats_pending_messages').toBe(0);
  await pollMetric(service, 'events_total', { via: 'nats', outcome: 'accepted' }).toBe(2);
  await pollMetric(service, 'backlog_items', { stage: 'consolidation' }).toBe(2);
  await pollMetric(service, 'backlog_items', { stage: 'vectors' }).toBe(2);
  await pollMetric(service, 'backlog_age_seconds', { stage: 'vectors' }).toBeGreaterThan(0);

  model.embed = embed;
  await createWorkspaceClient(service, 'acme').consolidate();
  await pollMetric(service, 'backlog_items').toBe(0);
  await pollMetric(service, 'backlog_age_seconds').toBe(0);

  model.extract = () => ({ status: 503 });
  for await (const _ of service.memory.rebuild({ workspace: 'acme' })) break;
  await pollMetric(service, 'rebuilds', { state: 'paused' }).toBe(1);
  await pollMetric(service, 'rebuild_items', { state: 'left' }).toBe(2);

  // The gauge must be omitted, because 0 would report an empty backlog.
  await nats.server.stop();
  await pollMetric(service, 'nats_pending_messages').toBeUndefined();
  await pollMetric(service, 'part_up', { part: 'nats' }).toBe(0);
});

test('request values do not create metric series', async () => {
  const service = await spawnService({ ...(await createTestBackend()), EMBEDDING_MODEL_GROUP: 'none' });
  async function callAndScrape(name) {
    const ws = createWorkspaceClient(service, name);
    await expect(ws.getStatus()).rejects.toThrow(/not_found/);
    await ws.ingest(createMessage('Hello.', { channel: name, author: name }));
    await ws.recall(name);
    await fetch(`${service.httpUrl}/memory.v1.MemoryService/${name}`, { method: 'POST' });
    return scrapeMetrics(service);
  }
  await callAndScrape('zebra-1');
  const metricsText = await callAndScrape('zebra-2');
  expect(metricsText).not.toContain('zebra');
  expect(sumMetric(metricsText, 'rpc_duration_seconds_count', { method: 'GetWorkspace', code: 'not_found' })).toBe(2);
  expect(sumMetric(metricsText, 'rpc_duration_seconds_count')).toBe(6);
});
