import { mkdirSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createTestDirectory } from '../support/backend.js';
import { findProgram } from '../support/servers/programs.mjs';
import { createAuthenticatedWorkspace, runExample, useAuthenticatedService } from './support.js';

const getService = useAuthenticatedService();

/** The timeout is long because the first run downloads and compiles gRPC. Outside CI, skips the test if `program` is missing. */
const getTestOptions = (program) => ({ timeout: 600_000, skip: !process.env.CI && !findProgram(program) });

/** Go reads its telemetry mode only from the configuration directory. GOENV preserves the user's other Go settings. */
function createTelemetryOffEnv() {
  const directory = createTestDirectory();
  mkdirSync(join(directory, 'go', 'telemetry'), { recursive: true });
  writeFileSync(join(directory, 'go', 'telemetry', 'mode'), 'off');
  const { XDG_CONFIG_HOME = join(homedir(), '.config'), GOENV = join(XDG_CONFIG_HOME, 'go', 'env') } = process.env;
  return { XDG_CONFIG_HOME: directory, GOENV };
}

test('the Go client is generated, stores and recalls', getTestOptions('go'), async () => {
  const { stdout, stderr, code } = await runExample('Go', {
    ...createAuthenticatedWorkspace(getService()).env,
    ...createTelemetryOffEnv(),
  });
  expect(code, stderr).toBe(0);
  expect(stdout).toMatch(/^<memory>\n- \S+ Wei #release: 下周三在杭州发布新版本。\n<\/memory>\n$/);
});
