import { expect, test } from 'vitest';
import { Kind } from '../../src/client/connect.js';
import { createSource, startSharedService } from '../support/lifecycle.js';
import { createMessage, toTimestamp } from '../support/workspace.js';

const { createWorkspace } = await startSharedService();
const ws = createWorkspace();
await ws.ingest(createMessage('Hello.', { id: '1' }));
const { id } = await ws.createMemory('The ladder is in the garage.');

const formatInvalidArgument = (text) => `[invalid_argument] ${text}`;

test.each([
  [formatInvalidArgument('sources or memoryIds'), () => ws.forget({})],
  [formatInvalidArgument('sources or memoryIds'), () => ws.forget({ authorId: 'Mina', channel: 'general' })],
  [formatInvalidArgument('sources[1].id is required'), () => ws.forget({ sources: [createSource('1'), createSource('')] })],
  [formatInvalidArgument('authorId must not contain a NUL'), () => ws.forget({ authorId: 'a\0b' })],
  ['[not_found] memoryIds[1] names no memory', () => ws.forget({ memoryIds: [id, 'message-2'] })],
  ['[not_found] workspace', () => createWorkspace().forget({ authorId: 'Mina' })],
  ['[not_found] workspace', () => createWorkspace().prune()],
  [formatInvalidArgument('now is only for a dry run'), () => ws.prune({ now: toTimestamp('2100-01-01') })],
  [formatInvalidArgument('text must not be empty'), () => ws.createMemory(' \0\n')],
  [formatInvalidArgument('text is longer than 2000'), () => ws.createMemory('猫'.repeat(2001))],
  [formatInvalidArgument('kind must not be KIND_MESSAGE'), () => ws.createMemory('Hello.', { kind: Kind.MESSAGE })],
  [formatInvalidArgument('privateChannel names no private channel'), () => ws.createMemory('Hello.', { privateChannel: 'general' })],
  [formatInvalidArgument('text or kind or pinned or archived'), () => ws.updateMemory(id, {})],
  [formatInvalidArgument('text must not be empty'), () => ws.updateMemory(id, { text: '', archived: true })],
  ['[not_found] id names no memory', () => ws.updateMemory('nothing', { pinned: true })],
  [formatInvalidArgument('timeZone must be an IANA'), () => ws.updateSettings({ timeZone: 'Tokyo', enabled: false })],
  [formatInvalidArgument('timeZone must be an IANA'), () => ws.updateSettings({ timeZone: '' })],
  [formatInvalidArgument('consolidationMsgThreshold must be at least 1'), () => ws.updateSettings({ consolidationMsgThreshold: 0 })],
  [
    formatInvalidArgument('consolidationTimeThresholdHours must be from 0'),
    () => ws.updateSettings({ consolidationTimeThresholdHours: Number.NaN }),
  ],
  [formatInvalidArgument('instructions is longer than 2000'), () => ws.updateSettings({ instructions: 'x'.repeat(2001) })],
  [formatInvalidArgument('the request must give a setting'), () => ws.updateSettings({})],
])('%s (%#), and nothing changes', async (expectedError, call) => {
  await expect(call()).rejects.toThrow(expectedError);
  expect(await ws.getStatus()).toMatchObject({ messages: 1, memories: 1, settings: { enabled: true } });
});

test("a memory's id is not found in another workspace", async () => {
  const other = createWorkspace();
  await other.createMemory('Hello.');
  await expect(other.updateMemory(id, { archived: true })).rejects.toThrow(/not_found/);
  await expect(other.forget({ memoryIds: [id] })).rejects.toThrow(/not_found/);
});
