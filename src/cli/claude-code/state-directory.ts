// The files that hooks keep between runs. They hold prompts and conclusions, so they are outside the project and private to the user.
import { hash } from 'node:crypto';
import { mkdir, readdir } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, isAbsolute, join } from 'node:path';
import { writeFileAtomic } from '../../core/util/atomic-write.js';

const DIGEST_LENGTH = 32;

export const computeDigest = (...values: unknown[]) => hash('sha256', JSON.stringify(values)).slice(0, DIGEST_LENGTH);

export function ignoreMissingFile(error: NodeJS.ErrnoException): undefined {
  if (error.code !== 'ENOENT') throw error;
}

/** Each pair of `serviceUrl` and `workspace` has its own directory, so that a queued result is never sent to another destination. */
export function getStateDirectory(serviceUrl: string, workspace: string): string {
  const { XDG_STATE_HOME = '' } = process.env;
  const baseDirectory = isAbsolute(XDG_STATE_HOME) ? XDG_STATE_HOME : join(homedir(), '.local', 'state');
  return join(baseDirectory, 'memoryd', 'hooks', computeDigest(new URL(serviceUrl).href, workspace));
}

export const createParentDirectory = (path: string) => mkdir(dirname(path), { recursive: true, mode: 0o700 });

export async function writeStateFile(path: string, content: string): Promise<void> {
  await createParentDirectory(path);
  await writeFileAtomic(path, [Buffer.from(content)]);
}

/** Returns the paths of the files in `directory`, sorted by name. */
export async function listStateFiles(directory: string): Promise<string[]> {
  const fileNames = (await readdir(directory).catch(ignoreMissingFile)) ?? [];
  return fileNames.sort().map((fileName) => join(directory, fileName));
}
