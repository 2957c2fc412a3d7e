// Derives the tag of the Git repository that a hook runs in. It reads Git's files, because starting `git` would delay every prompt.

import { readFileSync, statSync } from 'node:fs';
import { dirname, isAbsolute, join, resolve } from 'node:path';
import { LIMITS } from '../../core/api/limits.js';
import { REPOSITORY_TAG_PREFIX } from '../../core/domain/labels.js';
import { computeDigest } from './state-directory.js';

/** Bounds a chain of clones of local directories, which may be cyclic. */
const MAX_LOCAL_CLONE_DEPTH = 4;

function readOptionalFile(path: string): string | undefined {
  try {
    return statSync(path).isFile() ? readFileSync(path, 'utf8').trim() : undefined;
  } catch {
    return undefined;
  }
}

/** Returns the Git directory that all worktrees share, if `directory` is the root of a worktree or a submodule. */
function findCommonDirectory(directory: string): string | undefined {
  const linkedDirectory = readOptionalFile(join(directory, '.git'))?.replace(/^gitdir: /, '');
  const gitDirectory = resolve(directory, linkedDirectory ?? '.git');
  if (readOptionalFile(join(gitDirectory, 'HEAD')) === undefined) return undefined;
  return resolve(gitDirectory, readOptionalFile(join(gitDirectory, 'commondir')) ?? '.');
}

/** Returns the URL of the remote `origin`, or else of the first remote. */
function readRemoteUrl(commonDirectory: string): string | undefined {
  const urlsByRemote = new Map<string, string>();
  let remoteName: string | undefined;
  for (const line of readOptionalFile(join(commonDirectory, 'config'))?.split('\n') ?? []) {
    const entry = line.trim();
    if (entry.startsWith('[')) remoteName = /^\[remote "(.*)"\]/i.exec(entry)?.[1];
    const url = /^url\s*=\s*"?([^"\s][^"]*)/i.exec(entry)?.[1];
    if (remoteName && url) urlsByRemote.getOrInsert(remoteName, url);
  }
  return urlsByRemote.get('origin') ?? urlsByRemote.values().next().value;
}

const splitPath = (path: string) => path.split(/[/\\]/).flatMap((segment) => segment.replace(/\.git$/i, '') || []);

/** Returns the host and path of a URL or an scp-style address, without the scheme, credentials, port and query. */
function normalizeRemoteUrl(url: string): string {
  const hasScheme = url.includes('://');
  // Everything up to the last @ is removed, because a password may contain any unescaped delimiter.
  const [address = ''] = url.slice(Math.max(hasScheme ? url.indexOf('://') + 3 : 0, url.lastIndexOf('@') + 1)).split(/[?#\s]/);
  return splitPath(hasScheme ? address.replace(/^([^/:]*):\d+\//, '$1/') : address.replace(':', '/')).join('/');
}

function getRepositoryName(commonDirectory: string, depth = 0): string {
  const url = readRemoteUrl(commonDirectory)?.replace(/^file:\/\//, '');
  if (url && !isAbsolute(url) && url.includes(':')) return normalizeRemoteUrl(url);
  if (!url || depth === MAX_LOCAL_CLONE_DEPTH) return splitPath(commonDirectory).at(-1) ?? '';
  const originDirectory = resolve(dirname(commonDirectory), url);
  return getRepositoryName(findCommonDirectory(originDirectory) ?? originDirectory, depth + 1);
}

/** Returns a tag such as `repo:github.com/acme/shop`, or undefined if `directory` is not in a Git repository. */
export function findRepositoryTag(directory: string): string | undefined {
  const commonDirectory = findCommonDirectory(directory);
  if (!commonDirectory) return dirname(directory) === directory ? undefined : findRepositoryTag(dirname(directory));
  const tag = REPOSITORY_TAG_PREFIX + getRepositoryName(commonDirectory).toLowerCase();
  return tag.length > LIMITS.tag ? REPOSITORY_TAG_PREFIX + computeDigest(tag) : tag;
}
