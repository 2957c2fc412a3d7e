import { connect } from '@nats-io/transport-node';
import { expect, onTestFinished, test } from 'vitest';
import {
  blockLastRound,
  createFillerMessages,
  createModelScripts,
  createRebuildClient,
  KEY_FACT,
  REBUILD_SETTINGS,
} from '../rebuild/support.js';
import { startTestModel } from '../support/model.js';
import { startTestNats } from '../support/nats.js';
import { startTestService } from '../support/service.js';
import { createMessage } from '../support/workspace.js';

test("a rebuild's progress is published on its workspace's subject until it completes", async () => {
  const [nats, model] = [await startTestNats(), await startTestModel(createModelScripts())];
  const listener = await connect({ servers: nats.server.url });
  onTestFinished(() => listener.close());
  const progressUpdates = [];
  listener.subscribe('memory.rebuild.>', {
    callback: (_, natsMessage) => void progressUpdates.push({ subject: natsMessage.subject, ...natsMessage.json().progress }),
  });
  await listener.flush();

  const ws = createRebuildClient(await startTestService({ ...nats.settings, ...model.chatSettings, ...REBUILD_SETTINGS }), 'acme.dev');
  await ws.ingest(createMessage(KEY_FACT), ...createFillerMessages());
  const lastRoundReached = blockLastRound(model);
  const { jobId } = await ws.startRebuild();
  const release = await lastRoundReached;
  const expected = { subject: 'memory.rebuild.acme%2Edev', workspace: 'acme.dev', jobId, total: 122 };
  await expect.poll(() => progressUpdates.at(-1)).toMatchObject({ ...expected, phase: 'PHASE_EXTRACTING', done: 120 });
  release();
  await expect.poll(() => progressUpdates.at(-1)).toMatchObject({ ...expected, phase: 'PHASE_DONE', done: 122, memories: 1 });
});
