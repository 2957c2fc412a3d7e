import { createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { createTestBackend } from '../support/backend.js';
import { getHealth } from '../support/health.js';
import { startTestModel } from '../support/model.js';
import { startRelay, toLoopbackAddress } from '../support/servers/relay.mjs';
import { startServiceProcess } from '../support/service-process.mjs';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';
import { clickButton, expectText, getRegion, MESSAGE_TEXTS, MODEL_SCRIPTS, useBrowser } from './support.js';

const openPage = useBrowser();

test("shows another caller's rebuild through a cut stream, a SIGKILL and an outage of the chat model", async () => {
  const model = await startTestModel(MODEL_SCRIPTS);
  const settings = { ...(await createTestBackend()), ...model.chatSettings, EMBEDDING_MODEL_GROUP: 'none', LEASE_SECONDS: 3 };
  let service = await startServiceProcess(settings);
  onTestFinished(() => service.kill());
  const relay = createServer({ noDelay: true });
  const sockets = [];
  relay.on('connection', (socket) => sockets.push(socket));
  onTestFinished(await startRelay(toLoopbackAddress(0), () => toLoopbackAddress(new URL(service.httpUrl).port), relay));
  await createWorkspaceClient(service, 'acme').ingest(createMessage(MESSAGE_TEXTS[0]));

  const page = await openPage({ httpUrl: `http://127.0.0.1:${relay.address().port}` }, 'rebuild', { workspace: 'acme' });
  const [main, job] = [page.locator('main'), getRegion(page, 'Latest rebuild')];
  await expectText(main, 'New rebuild');
  const { promise: modelResponse, resolve: sendModelResponse } = Promise.withResolvers();
  model.extract = () => modelResponse;
  await service.memory.rebuild({ workspace: 'acme' })[Symbol.asyncIterator]().next();
  await expectText(job, 'Extracting');

  const reconnection = page.waitForResponse('**/WatchRebuild');
  for (const socket of sockets) socket.destroy();
  await reconnection;
  expect(await main.innerText()).not.toMatch(/failed|New rebuild/i);

  await service.kill('SIGKILL');
  await expectText(main, /Reconnecting.*Extracting/s);
  await clickButton(job, 'Cancel the rebuild');
  await expectText(page.getByRole('alert'), 'did not answer');
  expect(await main.innerText()).not.toContain('New rebuild');

  sendModelResponse({ status: 401 });
  service = await startServiceProcess(settings);
  await expectText(job, /Paused.*The model is unavailable.*resumes automatically/s);
  await expectText(main, 'Chat model: not ready');
  expect(await getHealth(service)).toMatchObject({ chat: false });
  await expect.poll(() => main.innerText()).not.toMatch(/Reconnecting|did not answer/);

  model.extract = MODEL_SCRIPTS.extract;
  // An identical request joins the job, and resets its backoff.
  await Array.fromAsync(service.memory.rebuild({ workspace: 'acme' }));
  await expectText(job, 'Done');
  expect(await page.locator('.notice').count()).toBe(0);
});
