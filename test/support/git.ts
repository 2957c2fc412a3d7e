import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { createTestDirectory } from './backend.js';

/** Ignores the developer's Git configuration and `GIT_*` variables. */
export const runGit = (cwd, ...args) =>
  execFileSync('git', args, { cwd, stdio: 'pipe', env: { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: '1' } });

/** Creates an empty repository in a directory named `project`, and returns its path. `originUrl` is never contacted. */
export function createRepository(originUrl = undefined) {
  const parentDirectory = createTestDirectory();
  const directory = join(parentDirectory, 'project');
  runGit(parentDirectory, 'init', 'project');
  if (originUrl) runGit(directory, 'remote', 'add', 'origin', originUrl);
  return directory;
}
