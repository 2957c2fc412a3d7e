import { Code } from '@connectrpc/connect';
import { expect, test } from 'vitest';
import { Mode } from '../../src/client/connect.js';
import { startTestModel } from '../support/model.js';
import { createVerbatimExtractor } from '../support/model-scripts.js';
import { startTestService } from '../support/service.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';
import { exportRecords, toAsyncStream } from '../transfer/support.js';
import { AUTH_SETTINGS, createClients } from './support.js';

const UNKNOWN_ID = '0b0e6c1e-0000-4000-8000-000000000000';

async function createTwoWorkspaces() {
  const model = await startTestModel({ extract: createVerbatimExtractor() });
  const service = await startTestService({ ...AUTH_SETTINGS, ...model.chatSettings });
  const [acme, other] = ['acme', 'other'].map((name) => createWorkspaceClient(service, name));
  const jobIds = {};
  for (const ws of [acme, other]) {
    await ws.ingest(createMessage(`The plan of ${ws.name} is ready.`));
    await ws.consolidate();
    jobIds[ws.name] = (await Array.fromAsync(service.memory.rebuild({ workspace: ws.name, mode: Mode.REINDEX })))[0].progress.jobId;
  }
  return { service, acme, jobs: jobIds };
}

const captureError = (call) => call.catch(({ code, message }) => ({ code, message }));

test('ids from another workspace return the same error as unknown ids, and modify nothing', async () => {
  const { service, acme, jobs } = await createTwoWorkspaces();
  const before = await acme.listMemories();
  const { memory, admin } = createClients(service, 'admin', 'other');
  const workspace = 'other';
  const callWithIds = (id, jobId) =>
    Promise.all(
      [
        admin.getMemory({ workspace, id }),
        admin.updateMemory({ workspace, id, text: 'Overwritten.' }),
        memory.forget({ workspace, memoryIds: [id] }),
        Array.fromAsync(memory.watchRebuild({ workspace, jobId })),
        memory.cancelRebuild({ workspace, jobId }),
      ].map(captureError),
    );
  const foreignIdErrors = await callWithIds(before[0].id, jobs.acme);
  expect(foreignIdErrors).toEqual(await callWithIds(UNKNOWN_ID, UNKNOWN_ID));
  expect(foreignIdErrors.map(({ code }) => code)).toEqual(Array(5).fill(Code.NotFound));
  expect(await acme.listMemories()).toMatchObject([{ id: before[0].id, text: before[0].text }]);
});

test('a permission error does not reveal whether the workspace exists', async () => {
  const { admin } = createClients((await createTwoWorkspaces()).service, 'admin', 'other');
  const [existing, missing] = await Promise.all(['acme', 'nobody'].map((workspace) => captureError(admin.getWorkspace({ workspace }))));
  expect(existing).toEqual({ ...missing, code: Code.PermissionDenied });
});

test("lists and totals include only the token's workspaces, for any page token", async () => {
  const { service, jobs } = await createTwoWorkspaces();
  const { admin } = createClients(service, 'read', 'acme');
  expect((await admin.listWorkspaces({})).workspaces).toMatchObject([{ name: 'acme' }]);
  const { nextPageToken } = await service.admin.listWorkspaces({ pageSize: 1 });
  expect((await admin.listWorkspaces({ pageToken: nextPageToken })).workspaces).toEqual([]);
  expect((await admin.listRebuilds({})).rebuilds).toMatchObject([{ jobId: jobs.acme }]);
  expect(await admin.getUsage({})).toMatchObject({ total: { calls: 1 }, rows: [{ workspace: 'acme' }] });
});

test('an import stream cannot switch to another workspace', async () => {
  const { service, acme } = await createTwoWorkspaces();
  const records = await exportRecords(service, 'other');
  const pages = [
    { workspace: 'other', records: records.slice(0, 1) },
    { workspace: 'acme', records: records.slice(1) },
  ];
  await expect(createClients(service, 'admin', 'other').admin.import(toAsyncStream(pages))).rejects.toThrow(/permission_denied/);
  expect((await acme.getStatus()).messages).toBe(1);
});

test('only an admin lists, reads or edits a private memory', async () => {
  const { service, acme } = await createTwoWorkspaces();
  await acme.ingest(createMessage('Salaries rise in May.', { channel: 'hr', private: true }));
  await acme.consolidate();
  const { id } = (await acme.listMemories()).find((memory) => memory.private);
  const writer = createClients(service, 'write', 'acme');
  expect(await createWorkspaceClient(writer, 'acme').listMemories()).toMatchObject([{ private: false }]);
  await expect(writer.admin.getMemory({ workspace: 'acme', id })).rejects.toThrow(/not_found/);
  await expect(writer.admin.updateMemory({ workspace: 'acme', id, pinned: true })).rejects.toThrow(/not_found/);
  const { sample } = await writer.memory.forget({ workspace: 'acme', memoryIds: [id], validateOnly: true });
  expect(sample.map(({ text }) => text)).toEqual(['', '']);
  expect((await createClients(service, 'admin', 'acme').admin.getMemory({ workspace: 'acme', id })).memory.text).toContain('Salaries');
});

test('a workspace-scoped admin can lower the budget but not raise it', async () => {
  const service = await startTestService({ ...AUTH_SETTINGS, DAILY_COST_BUDGET: 5 });
  const updateSettings = (clients, fields) => clients.admin.updateWorkspace({ workspace: 'acme', ...fields });
  const workspaceAdmin = createClients(service, 'admin', 'acme');
  expect((await updateSettings(workspaceAdmin, { dailyCostBudget: 1 })).workspace.settings.dailyCostBudget).toBe(1);
  for (const raise of [{ dailyCostBudget: 2 }, { dailyTokenBudget: 10n ** 9n }, { reset: true }])
    await expect(updateSettings(workspaceAdmin, raise)).rejects.toThrow(/permission_denied.*raise a budget/);
  expect((await updateSettings(service, { dailyCostBudget: 9 })).workspace.settings.dailyCostBudget).toBe(9);
});
