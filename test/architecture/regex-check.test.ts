import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createTestDirectory } from '../support/backend.js';

test('the regular expression check reports literal and constructed patterns, unless an exemption gives a reason', () => {
  const directory = createTestDirectory();
  const lines = [
    'export const trailingSpace = /\\s+$/;',
    'export const nested = /^(?:a+)+$/;',
    "const DIGITS = '[0-9]+';",
    "export const constructed = new RegExp('^' + DIGITS + DIGITS + 'x');",
    '// regex-exemption:',
    'export const withoutReason = /b+$/;',
    '// regex-exemption: the input has at most 10 characters.',
    'export const withReason = /c+$/;',
    'export const linear = /^d+$/;',
  ];
  writeFileSync(join(directory, 'patterns.js'), lines.join('\n'));
  const { status, stderr } = spawnSync(process.execPath, ['scripts/check-regexes.mjs', directory], { encoding: 'utf8' });
  expect(stderr.match(/(?<=: )\S+(?= takes super-linear time)/g)).toEqual(['/\\s+$/', '/^(?:a+)+$/', '/b+$/', '/^[0-9]+[0-9]+x/']);
  expect(status).toBe(1);
});
