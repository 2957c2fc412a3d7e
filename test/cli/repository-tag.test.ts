import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { findRepositoryTag } from '../../src/cli/claude-code/repository-tag.js';
import { createTestDirectory } from '../support/backend.js';
import { createRepository, runGit } from '../support/git.js';

test.each([
  'https://git.example/acme/shop',
  'https://Git.example/Acme/Shop.git/',
  'https://mina:secret@git.example:8443/acme/shop.git',
  'https://mina:se/c@r#et@git.example/acme/shop.git',
  'https://git.example/acme/shop.git?token=secret',
  'ssh://git@git.example:22/acme/shop.git',
  'git@git.example:acme/shop.git',
  'git.example:/acme/shop',
])('normalizes the remote URL %s', (url) => {
  expect(findRepositoryTag(createRepository(url))).toBe('repo:git.example/acme/shop');
});

test.each([
  ['https://git.example/acme/shop', 'repo:git.example/acme/shop'],
  [undefined, 'repo:project'],
])('a subdirectory, a worktree and a local clone have the tag of the repository (remote: %s)', (url, expectedTag) => {
  const repository = createRepository(url);
  const [subdirectory, worktree, clone] = [
    join(repository, 'a', 'b'),
    join(createTestDirectory(), 'fix'),
    join(createTestDirectory(), 'copy'),
  ];
  mkdirSync(subdirectory, { recursive: true });
  runGit(repository, '-c', 'user.name=Mina', '-c', 'user.email=mina@example.com', 'commit', '--allow-empty', '--message=Start');
  runGit(repository, 'worktree', 'add', worktree);
  runGit(repository, 'clone', repository, clone);
  expect([repository, subdirectory, worktree, clone].map(findRepositoryTag)).toEqual(Array(4).fill(expectedTag));
});

test('prefers the remote origin, shortens a long tag, and finds none outside a repository', () => {
  const repository = createRepository();
  runGit(repository, 'remote', 'add', 'upstream', 'git@git.example:acme/shop');
  expect(findRepositoryTag(repository)).toBe('repo:git.example/acme/shop');
  runGit(repository, 'remote', 'add', 'origin', `git@git.example:${'long/'.repeat(30)}shop`);
  expect(findRepositoryTag(repository)).toMatch(/^repo:[\da-f]{32}$/);
  expect(findRepositoryTag(createTestDirectory())).toBeUndefined();
});
