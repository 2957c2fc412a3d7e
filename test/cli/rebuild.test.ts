import { expect, onTestFinished, test } from 'vitest';
import { Phase } from '../../src/client/connect.js';
import { createTestDirectory } from '../support/backend.js';
import { IS_TERMINAL_SUPPORTED, runCli, spawnService, startCli, startCliInTerminal } from '../support/cli.js';
import { startTestModel } from '../support/model.js';
import { createVerbatimExtractor } from '../support/model-scripts.js';
import { findFreePort } from '../support/servers/server-process.mjs';
import { startTestService } from '../support/service.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';

const REBUILD_ARGS = ['rebuild', '-w', 'acme'];

/** Starts a service with one message and a mock model that blocks until `release` is called. */
async function startWithBlockedModel(start = startTestService) {
  const { promise: released, resolve: release } = Promise.withResolvers();
  onTestFinished(release);
  const model = await startTestModel({ extract: (call) => released.then(() => createVerbatimExtractor()(call)) });
  const settings = {
    ...model.chatSettings,
    EMBEDDING_MODEL_GROUP: 'none',
    DATA_DIR: createTestDirectory(),
    HTTP_PORT: await findFreePort(),
  };
  const service = await start(settings);
  await createWorkspaceClient(service, 'acme').ingest(createMessage('We release on Thursdays.'));
  const env = { MEMORY_URL: service.httpUrl };
  const listPhases = async () => (await service.admin.listRebuilds({})).rebuilds.map(({ phase }) => phase);
  return { model, settings, service, env, release, listPhases, runRebuild: (...args) => runCli([...REBUILD_ARGS, ...args], { env }) };
}

test('a dry run only estimates, and there is no prompt outside a terminal', async () => {
  const { model, release, runRebuild } = await startWithBlockedModel();
  release();
  expect((await runRebuild('--dry-run', '--mode', 'reset')).stdout).toMatch(
    /1 message again.*EVERY unpinned.*\nAbout 2 calls, [\d,]+ tokens, price unknown/,
  );
  expect(model.calls).toEqual([]);
  const { stdout, code } = await runRebuild('--all-history', '--json');
  expect([code, JSON.parse(stdout).progress]).toMatchObject([0, { phase: 'PHASE_DONE', mode: 'MODE_EXTRACT', done: 1, memories: 1 }]);
  expect((await runRebuild('list')).stdout).toMatch(/^JOB .*\n\S+ +acme +\S+ +extract +done +1\/1 .*\n$/);
  expect(await runRebuild('cancel')).toMatchObject({ code: 1, stderr: expect.stringContaining('too late') });
});

test('a paused job prints the reason, and a cancelled one exits non-zero', async () => {
  const { model, env, runRebuild } = await startWithBlockedModel();
  model.extract = () => ({ status: 401 });
  const cliProcess = startCli(REBUILD_ARGS, env);
  await cliProcess.waitForOutput(/Paused: .*401/);
  expect(await runRebuild('cancel')).toMatchObject({ code: 0 });
  expect(await cliProcess.exited).toEqual({ code: 1, output: expect.stringMatching(/memoryd: the rebuild \S+ was cancelled\n$/) });
});

test('a job that fails exits non-zero, with the reason', async () => {
  const { service, env } = await startWithBlockedModel();
  const cliProcess = startCli(REBUILD_ARGS, env);
  await cliProcess.waitForOutput('extracting');
  await service.restart({ CONSOLIDATION_MODEL_GROUP: '' });
  expect(await cliProcess.exited).toEqual({ code: 1, output: expect.stringMatching(/reconnecting.*failed: no chat model/s) });
});

test('the command reconnects to its job after the service is killed and restarted', async () => {
  const { service, settings, env, release, listPhases } = await startWithBlockedModel(spawnService);
  const cliProcess = startCli(REBUILD_ARGS, env);
  await cliProcess.waitForOutput('extracting');
  await service.kill();
  await cliProcess.waitForOutput('reconnecting');
  release();
  await spawnService(settings);
  expect(await cliProcess.exited).toEqual({ code: 0, output: expect.stringContaining('1 memory created or reproduced') });
  expect(await listPhases()).toEqual([Phase.DONE]);
});

test.runIf(IS_TERMINAL_SUPPORTED)(
  'in a terminal the command prompts before starting, draws a progress bar, and leaves the job running on Ctrl-C',
  async () => {
    const { env, release, listPhases, runRebuild } = await startWithBlockedModel();
    const terminal = startCliInTerminal(REBUILD_ARGS, env);
    await terminal.waitForOutput(/About 2 calls.*\[y\/N\]/s);
    expect(await listPhases()).toEqual([]);
    terminal.typeKeys('y\n');
    await terminal.waitForOutput(/\rextracting \[-+\] 0\/1, 0 memories, 0 tokens, \$0/);
    terminal.typeKeys('\x03');
    const { code, output } = await terminal.exited;
    expect([code, await listPhases()]).toEqual([130, [Phase.EXTRACTING]]);
    const [, jobId] = /memoryd rebuild watch (\S+) --workspace=acme.*memoryd rebuild cancel/.exec(output);
    release();
    expect(await runRebuild('watch', jobId)).toMatchObject({ code: 0, stdout: expect.stringContaining('1 memory') });
  },
);
