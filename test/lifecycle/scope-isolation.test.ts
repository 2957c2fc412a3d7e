// A property test: in any history, a request sees exactly the scopes that it names, and a tag filter returns only tagged items.
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { State } from '../../src/client/connect.js';
import { startSharedService } from '../support/lifecycle.js';
import { createSettingsReconciler } from '../support/model-scripts.js';
import { createMessage, toJsonText } from '../support/workspace.js';
import { exportRecords, importRecords } from '../transfer/support.js';

const summarize = ({ memories }) => memories.map(({ n, text }) => ({ text, topic: 'stack', memories: [n] }));
const { model, service, createWorkspace } = await startSharedService({ CONSOLIDATION_MSG_THRESHOLD: 100_000 }, { summarize });

const OWNERS = ['alice', 'bob'];
const ownerArbitrary = fc.constantFrom('', '', ...OWNERS);
const commonFields = { ownerId: ownerArbitrary, tags: fc.subarray(['red', 'blue']), key: fc.constantFrom('host', 'port') };
const operationArbitrary = fc.oneof(
  {
    weight: 6,
    arbitrary: fc.record({
      type: fc.constant('message'),
      channel: fc.constantFrom('c0', 'c1', 'c2', 'c3', 'c4'),
      private: fc.constantFrom(false, false, false, true),
      ...commonFields,
    }),
  },
  { weight: 2, arbitrary: fc.record({ type: fc.constant('memory'), pinned: fc.boolean(), ...commonFields }) },
  { weight: 3, arbitrary: fc.constant({ type: 'consolidate' }) },
);

const listMarkers = (value) => [...new Set(toJsonText(value).match(/zq\d+x/g))];

/** Applies `operations`. Each statement has a unique marker. Returns the scope of each marker: '', an owner, or a private channel. */
async function applyOperations(ws, operations) {
  const [scopesByChannel, statements] = [new Map(), new Map()];
  const getScope = (marker) => scopesByChannel.get(statements.get(marker).channel) ?? statements.get(marker).ownerId;
  await ws.ingest(createMessage('Good morning.'));
  for (const [i, { type, key, ...fields }] of [...operations, { type: 'consolidate' }].entries()) {
    const [marker, { channel, ownerId }] = [`zq${i}x`, fields];
    const text = `Queue settings: ${key}=${marker}`;
    if (type === 'consolidate') await ws.consolidate();
    else if (type === 'memory') {
      statements.set(marker, fields);
      await ws.createMemory(text, fields);
    } else {
      const currentScope = scopesByChannel.get(channel) ?? '';
      const request = ws.ingest(createMessage(text, { ...fields, author: `Author ${marker}` }));
      if (ownerId && OWNERS.includes(currentScope) && currentScope !== ownerId)
        await expect(request).rejects.toThrow(/failed_precondition/);
      else {
        scopesByChannel.set(channel, ownerId || currentScope || (fields.private ? channel : ''));
        statements.set(marker, fields);
        await request;
      }
    }
    for (const call of model.calls.splice(0)) {
      const promptScopes = new Set(listMarkers(call).map(getScope));
      expect([...promptScopes].filter((scope) => scope && !/^c\d$/.test(scope)).length, 'owners in one prompt').toBeLessThan(2);
    }
  }
  return { statements, getScope, scopesByChannel };
}

async function expectIsolation(ws, { statements, getScope, scopesByChannel }) {
  const workspace = ws.name;
  await ws.waitUntilIndexed();
  const viewers = [
    ['', {}],
    ...OWNERS.map((ownerId) => [ownerId, { ownerId }]),
    ...Array.from(scopesByChannel, ([channel, scope]) => [scope, { channel }]),
  ];
  for (const [scope, request] of viewers) {
    const isVisible = (marker) => ['', scope].includes(getScope(marker));
    const recall = (query, fields) => ws.recall(query, { ...request, explain: true, peek: true, limit: 100, ...fields });
    const responses = [await recall('queue settings host port'), await recall('What is our stack?'), await ws.getSummary(request)];
    const { ownerId } = request;
    if (ownerId) {
      const listings = [
        await service.admin.listMessages({ workspace, ownerId }),
        await ws.listMemories({ ownerId }),
        await ws.listMemories({ ownerId, state: State.REPLACED }),
      ];
      const personalRecords = await Array.fromAsync(service.admin.export({ workspace, ownerId }));
      for (const output of [listings, personalRecords])
        expect(listMarkers(output).sort()).toEqual([...statements.keys()].filter((marker) => getScope(marker) === ownerId).sort());
    }
    expect(listMarkers(responses).filter((marker) => !isVisible(marker))).toEqual([]);

    const { items, explanation } = await recall('queue settings host port', { tags: ['red'], skipBrief: true });
    const taggedItems = [...items, ...(explanation?.leftOut ?? [])];
    for (const item of taggedItems) expect(item.tags).toContain('red');
    const expectedMarkers = [...statements].filter(([marker, { channel, tags }]) => channel && tags.includes('red') && isVisible(marker));
    expect(listMarkers(taggedItems)).toEqual(expect.arrayContaining(expectedMarkers.map(([marker]) => marker)));
  }
}

test('no owner, private channel or tag filter sees the items of another, also after an export and import', async () => {
  model.reconcile = createSettingsReconciler();
  const property = fc.asyncProperty(fc.array(operationArbitrary, { minLength: 10, maxLength: 16 }), async (operations) => {
    const [ws, copy] = [createWorkspace(), createWorkspace()];
    model.calls = [];
    const history = await applyOperations(ws, operations);
    await importRecords(service, copy.name, await exportRecords(service, ws.name));
    for (const workspace of [ws, copy]) {
      await expectIsolation(workspace, history);
      await workspace.deleteWorkspace();
    }
  });
  await fc.assert(property, { numRuns: Number(process.env.PROPERTY_RUNS ?? 3), endOnFailure: true });
});
