import { expect, test } from 'vitest';
import { getDiagnosticCheck, getHealth } from '../support/health.js';
import { startTestNats } from '../support/nats.js';
import { startTestService } from '../support/service.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';

const createLongMessages = (count, length) =>
  Array.from({ length: count }, (_, i) => createMessage(`Report ${i}. ${'.'.repeat(length)}`, { id: `m${i}` }));

test('creates its streams within the limits of an account that requires max_bytes, and a full stream drops no event', async () => {
  const limits = 'max_file: 4MB, max_bytes_required: true, max_ack_pending: 500';
  const nats = await startTestNats(`accounts { TEAM { jetstream { ${limits} }, users: [{ user: team }] } }\nno_auth_user: team`);
  const service = await startTestService({ ...nats.settings, ENABLE_SYSTEM: false });
  expect(await getDiagnosticCheck(service, 'nats')).toMatchObject({ ok: true });

  let acceptedCount = 0;
  const publishAll = async () => {
    for (const message of createLongMessages(100, 20_000))
      acceptedCount = await nats.publish('acme', message).then(() => acceptedCount + 1);
  };
  await expect(publishAll()).rejects.toThrow(/maximum bytes exceeded/);
  expect(await getHealth(service)).toMatchObject({ nats: false, ready: true });
  expect(await getDiagnosticCheck(service, 'nats')).toMatchObject({ ok: false, detail: expect.stringContaining('is full') });

  await service.restart({ ENABLE_SYSTEM: true });
  await nats.waitUntilConsumed();
  expect(await createWorkspaceClient(service, 'acme').getStatus()).toMatchObject({ messages: acceptedCount });
  expect(await getHealth(service)).toMatchObject({ nats: true });
});

test.each([
  [{ private: true }, { channel: 'general' }],
  [{ ownerId: 'alice' }, { ownerId: 'alice' }],
])('publishes a request of 1,000 events above max_payload, and gives every part the privacy %j', async (privacyFields, recallFields) => {
  const nats = await startTestNats();
  const service = await startTestService({ ...nats.settings, ENABLE_SYSTEM: false });
  const events = [...createLongMessages(999, 1500), createMessage('Keep this between us.', privacyFields)];
  await nats.publish('acme', ...events);
  expect(await nats.countMessages('MEMORY_EVENTS')).toBe(2);
  // Only the second part has the event that was published as private.
  await nats.manager.streams.deleteMessage('MEMORY_EVENTS', 2);
  await service.restart({ ENABLE_SYSTEM: true });
  await nats.waitUntilConsumed();
  const ws = createWorkspaceClient(service, 'acme');
  await ws.waitUntilIndexed();
  expect(await ws.recallTexts('Report 7')).toEqual([]);
  expect(await ws.recallTexts('Report 7', recallFields)).not.toEqual([]);

  await nats.publish('acme', ...events);
  await nats.waitUntilConsumed();
  expect(await ws.getStatus()).toMatchObject({ messages: 1000 });
});
