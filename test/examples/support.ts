import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { beforeAll, onTestFinished } from 'vitest';
import { AUTH_SETTINGS, createClients, getToken, ROLES } from '../access/support.js';
import { startChatServer } from '../support/chat-server.mjs';
import { startService } from '../support/service.js';
import { createWorkspaceClient } from '../support/workspace.js';
import { exportRecords, getRecordValues } from '../transfer/support.js';

const REPOSITORY_ROOT = fileURLToPath(new URL('../..', import.meta.url));

export { AUTH_SETTINGS };
export const TOKENS = Object.fromEntries(ROLES.map((role) => [role, getToken(role, '*')]));

/** Creates a workspace client that uses an admin token. Its `env` gives an example a write token. */
export function createAuthenticatedWorkspace(service, name = undefined) {
  const clients = createClients(service, 'admin', '*');
  const ws = createWorkspaceClient(clients, name);
  /** Returns the stored events in insertion order. */
  async function listEvents() {
    const { workspaces } = await clients.admin.listWorkspaces({ pageSize: 1000 });
    if (!workspaces.some(({ name }) => name === ws.name)) return [];
    return getRecordValues(await exportRecords(clients, ws.name), 'event');
  }
  const env = {
    MEMORY_URL: service.httpUrl,
    MEMORY_GRPC_ADDRESS: new URL(service.grpcUrl).host,
    MEMORY_TOKEN: TOKENS.write,
    MEMORY_WORKSPACE: ws.name,
  };
  return { ...ws, ...clients, listEvents, env };
}

/** Starts one service with token authentication per test file, and returns a getter for it. */
export function useAuthenticatedService() {
  let service = null;
  beforeAll(async () => {
    service = await startService(AUTH_SETTINGS);
    return service.stop;
  });
  return () => service;
}

export async function startTestChat(...script) {
  const chat = await startChatServer(...script);
  onTestFinished(chat.stop);
  return chat;
}

/** Runs the shell block under `heading` in examples/README.md. Processes still running when the test ends are terminated. */
export function runExample(heading, env) {
  const section = readFileSync(`${REPOSITORY_ROOT}examples/README.md`, 'utf8').split(`\n## ${heading}\n`)[1];
  const [, commands] = /```sh\n(.*?)```/s.exec(section);
  // `detached` creates a process group, so that one signal also reaches the shell's children.
  const child = spawn('sh', ['-ec', commands], { cwd: REPOSITORY_ROOT, env: { ...process.env, ...env }, detached: true });
  const exited = Promise.all([text(child.stdout), text(child.stderr), once(child, 'exit')]);
  // Waits for the pipes to close, which happens only after Vite has exited and released its lock.
  onTestFinished(async () => {
    if (child.exitCode === null && child.signalCode === null) process.kill(-child.pid, 'SIGTERM');
    await exited;
  });
  return exited.then(([stdout, stderr, [code]]) => ({ stdout, stderr, code }));
}
