import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fromJson, toJson } from '@bufbuild/protobuf';
import { expect, onTestFinished } from 'vitest';
import { MemoryAdminService, MemoryService } from '../../src/client/connect.js';
import { createManagedWorkspace } from '../support/lifecycle.js';
import { startTestModel } from '../support/model.js';
import { createPatternReconciler } from '../support/model-scripts.js';
import { startTestService } from '../support/service.js';
import { createMessage } from '../support/workspace.js';

/** The service clock when the responses in the fixtures were recorded. */
const FIXTURE_TIME = Date.parse('2025-06-01T00:00:00Z');
const FACT_PREFIX_PATTERN = /^(?:Note|Draft): /;
/** Matches the private, forgotten, archived and system texts of the fixtures. */
const HIDDEN_TEXT_PATTERN = /salary|locker|mascot|plants|certificate|helpful bot/;

export const getFixturePath = (path) => join(import.meta.dirname, 'fixtures', '0.1.0', path);

/** The extraction script of the rebuild in the fixtures. The earlier consolidations extracted only the `Note:` lines. */
function extractFacts({ user, lines }) {
  if (user.includes('Unspeakable')) return { status: 400, message: 'content filter' };
  return lines.flatMap(({ n, text }) =>
    FACT_PREFIX_PATTERN.test(text) ? { text: text.replace(FACT_PREFIX_PATTERN, ''), kind: 'decision', sources: [n] } : [],
  );
}

/**
 * Starts a service with its clock at `FIXTURE_TIME`. `installFixture` receives the backend settings while the service is stopped.
 * Reconciliation requests block until `resumeRebuild` is called, so an unfinished rebuild stays unfinished.
 */
export async function startFixtureService(installFixture = (_backend) => {}) {
  const resumed = Promise.withResolvers();
  const model = await startTestModel({
    extract: extractFacts,
    reconcile: (call) => resumed.promise.then(() => createPatternReconciler(/database is (\w+)/)(call)),
  });
  const service = await startTestService({
    ...model.chatSettings,
    ...model.embeddingSettings,
    MODEL_GROUP_CHAT_CONCURRENCY: 1,
    PRUNE_ENABLED: false,
  });
  onTestFinished(() => resumed.resolve());
  await service.restart({}, () => {
    service.advanceClock(FIXTURE_TIME - service.now());
    return installFixture(service.backend);
  });
  return { model, service, ws: createManagedWorkspace(service, 'acme'), resumeRebuild: resumed.resolve };
}

export async function waitUntilRecallIsReady(ws) {
  await ws.waitUntilIndexed();
  await expect.poll(() => ws.recall('database', { peek: true })).toMatchObject({ degraded: [] });
}

/** Asserts that a Recall response has every recorded item and line, in any order. It may add weak matches that are visible to the request. */
function expectRecordedRecall({ asOf }, actual, expected, message) {
  // The recording has no id for a memory that the rebuild creates.
  const getKey = ({ kind, text }) => `${kind} ${text}`;
  const isRecorded = (item) => expected.items.map(getKey).includes(getKey(item));
  const sortByKey = (items) => items.toSorted((a, b) => getKey(a).localeCompare(getKey(b)));
  expect(sortByKey(actual.items.filter(isRecorded)), message).toMatchObject(sortByKey(expected.items));
  expect(actual.context.split('\n'), message).toEqual(expect.arrayContaining(expected.context.split('\n')));
  expect(actual.degraded, message).toEqual(expected.degraded);
  for (const { text, time } of actual.items.filter((item) => !isRecorded(item))) {
    expect(text, message).not.toMatch(HIDDEN_TEXT_PATTERN);
    if (asOf) expect(Date.parse(time), message).toBeLessThanOrEqual(Date.parse(asOf));
  }
}

/** Sends each recorded request and compares the response. Fields that are not in the recording are ignored. */
export async function expectRecordedResponses(service, path, { isImported = false } = {}) {
  function toMatcher(key, value) {
    // Strength decays while the test runs.
    if (key === 'strength') return expect.closeTo(value, 3);
    // An export has no sequence numbers: the import assigns them.
    const idPrefix = isImported && key === 'id' && /^(message|parked)-\d+$/.exec(value)?.[1];
    return idPrefix ? expect.stringMatching(`^${idPrefix}-\\d+$`) : value;
  }
  for (const line of readFileSync(getFixturePath(path), 'utf8').trimEnd().split('\n')) {
    const { method, request, response: expected } = JSON.parse(line, toMatcher);
    const [client, descriptor] = method in service.memory ? [service.memory, MemoryService] : [service.admin, MemoryAdminService];
    const { input, output } = descriptor.method[method];
    const response = await client[method](fromJson(input, request));
    const [actual, message] = [toJson(output, response, { alwaysEmitImplicit: true }), `${method} ${JSON.stringify(request)}`];
    if (method === 'recall') expectRecordedRecall(request, actual, expected, message);
    else expect(actual, message).toMatchObject(expected);
  }
}

/** Redelivers one event for each kind of tombstone in the fixtures. */
export async function expectTombstonesEnforced(ws) {
  const time = '2024-04-08T03:00Z';
  const forgottenEvents = {
    source: createMessage('The locker is red.', { channel: 'scratch', id: 'deleted', time }),
    author: createMessage('The locker is green.', { channel: 'scratch', id: 'by-author', authorId: 'gone', time }),
    channel: createMessage('The locker is blue.', { channel: 'closed', id: 'in-channel', time }),
  };
  for (const [kind, event] of Object.entries(forgottenEvents)) {
    expect(await ws.ingest(event), kind).toMatchObject({ accepted: 0, skipped: 1 });
  }
  // The source of a forgotten memory is still stored, but hidden.
  const hiddenSource = createMessage('Note: The mascot is an otter.', { channel: 'mascots', id: 'otter', time: '2024-04-07T03:00Z' });
  expect(await ws.ingest(hiddenSource)).toMatchObject({ accepted: 0 });
  await ws.expectNotRecalled('locker mascot otter', { skipBrief: true });

  await ws.ingestAndIndex([createMessage('The locker is white.', { channel: 'scratch', id: 'new', time })]);
  expect(await ws.recallTexts('locker', { skipBrief: true })).toEqual(['The locker is white.']);
}
