import { expect, test } from 'vitest';
import { DAY, HOUR } from '../../src/core/util/time.js';
import { queryStore } from '../support/data-residue.js';
import { createSource, startSharedService } from '../support/lifecycle.js';
import { createMessage } from '../support/workspace.js';

const { service, createWorkspace } = await startSharedService({ CONSOLIDATION_MSG_THRESHOLD: 100_000, REBUILD_LOOKBACK_DAYS: 10 });

test("a workspace's counts follow every kind of write, and are deleted with it", async () => {
  const ws = createWorkspace();
  const lookbackStart = service.now() - 10 * DAY;
  const times = { old: lookbackStart - 5 * DAY, before: lookbackStart - HOUR / 60, after: lookbackStart + HOUR / 6, recent: service.now() };
  const expectCounts = async (messages, memories, unconsolidated, deferred) =>
    expect(await ws.getStatus()).toMatchObject({ messages, memories, unconsolidated, deferred });
  await ws.ingest(...Object.entries(times).map(([id, time]) => createMessage(`The ${id} statement.`, { id, time, channel: id })));
  await expectCounts(4, 0, 2, 2);
  await ws.consolidate({});
  await expectCounts(4, 2, 0, 2);
  await ws.ingest(createMessage('', { id: 'old', channel: 'old', editTime: service.now() }));
  await expectCounts(3, 2, 0, 1);
  await ws.rebuild();
  await expectCounts(3, 3, 0, 0);
  await ws.updateMemory((await ws.createMemory('A written statement.')).id, { archived: true });
  await ws.forget({ sources: [createSource('before', 'before')] });
  await ws.consolidate();
  await expectCounts(2, 2, 0, 0);
  await ws.deleteWorkspace();
  expect(await queryStore(service, 'select * from counters')).toEqual([]);
});
