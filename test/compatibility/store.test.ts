import { cpSync, readFileSync, rmSync } from 'node:fs';
import { describe, expect, inject, test } from 'vitest';
import { Phase } from '../../src/client/connect.js';
import { runSql } from '../support/servers/postgres.mjs';
import {
  expectRecordedResponses,
  expectTombstonesEnforced,
  getFixturePath,
  startFixtureService,
  waitUntilRecallIsReady,
} from './support.js';

const dialect = inject('backend') === 'embedded' ? 'sqlite' : 'postgres';

async function installStore({ DATA_DIR, DATABASE_URL }) {
  rmSync(DATA_DIR, { recursive: true, force: true });
  if (dialect === 'sqlite') return cpSync(getFixturePath('sqlite/data'), DATA_DIR, { recursive: true });
  await runSql(DATABASE_URL, 'drop schema public cascade; create schema public');
  await runSql(DATABASE_URL, readFileSync(getFixturePath('postgres/dump.sql'), 'utf8'));
}

describe(`a ${dialect} store written by release 0.1.0`, () => {
  test('returns the recorded responses, before and after its unfinished rebuild completes', async () => {
    const { model, service, ws, resumeRebuild } = await startFixtureService(installStore);
    await waitUntilRecallIsReady(ws);
    await expectRecordedResponses(service, `${dialect}/responses.jsonl`);

    resumeRebuild();
    const updates = await Array.fromAsync(service.memory.watchRebuild({ workspace: ws.name }));
    expect(updates.at(-1).progress).toMatchObject({ phase: Phase.DONE, error: '' });
    // Every message was already extracted, so a rebuild that resumes only reconciles the stored batch.
    expect(model.calls.map(({ purpose }) => purpose)).toEqual(['reconcile']);
    await ws.waitUntilIndexed();
    await expectRecordedResponses(service, `${dialect}/responses-after-rebuild.jsonl`);
  });

  test('rejects the events that its tombstones cover', async () => {
    const { ws } = await startFixtureService(installStore);
    await waitUntilRecallIsReady(ws);
    await expectTombstonesEnforced(ws);
  });
});
