import { createReadStream, createWriteStream, mkdtempSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { InputPath } from './json-lines.js';

/** Copies standard input (`-`) or a FIFO to a temporary file, because the input is read twice and a pipe can be read only once. */
export async function toRereadableInput(path: string): Promise<InputPath> {
  if (path !== '-' && !statSync(path, { throwIfNoEntry: false })?.isFIFO()) return { path, name: path };
  const tempDirectory = mkdtempSync(join(tmpdir(), 'memoryd-'));
  process.once('exit', () => rmSync(tempDirectory, { recursive: true })).once('SIGINT', () => process.exit(130));
  await pipeline(path === '-' ? process.stdin : createReadStream(path), createWriteStream(join(tempDirectory, 'input')));
  return { path: join(tempDirectory, 'input'), name: path === '-' ? 'standard input' : path };
}
