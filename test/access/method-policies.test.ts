import { Code } from '@connectrpc/connect';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { connect } from '../../src/client/connect.js';
import { connectGrpc } from '../../src/client/grpc.js';
import { MemoryAdminService } from '../../src/gen/memory/v1/admin_pb.js';
import { MemoryService } from '../../src/gen/memory/v1/memory_pb.js';
import { METHOD_POLICIES } from '../../src/server/rpc/auth/method-policies.js';
import { getHealth } from '../support/health.js';
import { startService } from '../support/service.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';
import { toAsyncStream } from '../transfer/support.js';
import { AUTH_SETTINGS, getToken, ROLES } from './support.js';

const UNKNOWN_ID = '0b0e6c1e-0000-4000-8000-000000000000';

/** The documented minimum role of each RPC, and the fields other than `workspace` that a valid request needs. */
const ROLE_AND_FIELDS_BY_METHOD = {
  Ingest: ['write', { events: [createMessage('Hello.')] }],
  Recall: ['read', { query: 'hello' }],
  GetSummary: ['read'],
  Consolidate: ['write'],
  Rebuild: ['admin', { validateOnly: true }],
  WatchRebuild: ['read'],
  CancelRebuild: ['admin'],
  Prune: ['admin'],
  Forget: ['write', { memoryIds: [UNKNOWN_ID] }],
  GetWorkspace: ['read'],
  ListWorkspaces: ['read'],
  UpdateWorkspace: ['admin', { enabled: true }],
  DeleteWorkspace: ['admin'],
  ListRebuilds: ['read'],
  ListMessages: ['read'],
  ListChannels: ['read'],
  ListMembers: ['read'],
  ListMemories: ['read'],
  GetMemory: ['read', { id: UNKNOWN_ID }],
  CreateMemory: ['write', { text: 'Hello.' }],
  UpdateMemory: ['write', { id: UNKNOWN_ID, pinned: true }],
  ListFailures: ['read'],
  RetryFailures: ['admin', { all: true }],
  GetUsage: ['read'],
  GetCaller: ['read'],
  Export: ['admin'],
  Import: ['admin'],
  Diagnose: ['admin'],
};
const METHODS = [...MemoryService.methods, ...MemoryAdminService.methods];

let service = null;
beforeAll(async () => {
  service = await startService(AUTH_SETTINGS);
  return service.stop;
});

const CLIENT_FACTORIES = {
  Connect: (token) => connect(service.httpUrl, { token }),
  gRPC: (token) => connectGrpc(new URL(service.grpcUrl).host, { token }),
};

describe.each(Object.keys(CLIENT_FACTORIES))('%s', (protocol) => {
  async function getOutcome(method, token, fields = ROLE_AND_FIELDS_BY_METHOD[method.name][1]) {
    const clients = CLIENT_FACTORIES[protocol](token);
    const call = clients[method.parent === MemoryService ? 'memory' : 'admin'][method.localName];
    const request = { workspace: 'acme', ...fields };
    try {
      if (method.methodKind === 'server_streaming') await Array.fromAsync(call(request));
      else await call(method.methodKind === 'client_streaming' ? toAsyncStream([request]) : request);
      return 'admitted';
    } catch (error) {
      if (error.code === Code.Unauthenticated) return 'unauthenticated';
      if (error.code === Code.PermissionDenied) return 'denied';
      // Only a handler returns these errors, so authorization has passed.
      if (error.code === Code.NotFound || error.code === Code.FailedPrecondition || /export is empty/.test(error.message))
        return 'admitted';
      throw error;
    } finally {
      clients.close?.();
    }
  }

  test.each(METHODS)("$name requires its minimum role and rejects another workspace's token", async (method) => {
    const [minimumRole] = ROLE_AND_FIELDS_BY_METHOD[method.name];
    await createWorkspaceClient(service, 'acme').ingest(createMessage('Hello.'));
    for (const token of [undefined, 'a-token-that-nobody-was-given']) expect(await getOutcome(method, token)).toBe('unauthenticated');

    const isServiceWide = ['Diagnose', 'DeleteWorkspace'].includes(method.name);
    // isolation.test.ts covers the filtering of list results.
    if (method.input.field.workspace || isServiceWide) expect(await getOutcome(method, getToken('admin', 'other'))).toBe('denied');
    for (const role of ROLES) {
      const expected = ROLES.indexOf(role) < ROLES.indexOf(minimumRole) ? 'denied' : 'admitted';
      expect(await getOutcome(method, getToken(role, '*')), role).toBe(expected);
      expect(await getOutcome(method, getToken(role, 'acme')), role).toBe(isServiceWide ? 'denied' : expected);
    }
  });

  test.each([
    ['forget', { authorId: 'u1' }],
    ['forget', { channel: 'general' }],
    ['forget', { ownerId: 'u1' }],
    ['consolidate', { retryParked: true }],
  ])('%s with %j requires the admin role', async (name, fields) => {
    expect(await getOutcome(MemoryService.method[name], getToken('write', 'acme'), fields)).toBe('denied');
    expect(await getOutcome(MemoryService.method[name], getToken('admin', 'acme'), fields)).toBe('admitted');
  });

  test('an RPC without a policy is denied, even to an admin', async () => {
    const { recall } = MemoryService.method;
    const policy = METHOD_POLICIES.get(recall);
    onTestFinished(() => void METHOD_POLICIES.set(recall, policy));
    METHOD_POLICIES.delete(recall);
    expect(await getOutcome(recall, getToken('admin', '*'))).toBe('denied');
  });
});

test('health and metrics endpoints need no token', async () => {
  expect((await getHealth(service)).ready).toBe(true);
  for (const path of ['healthz', 'readyz', 'metrics']) expect((await fetch(`${service.httpUrl}/${path}`)).status).toBe(200);
});
