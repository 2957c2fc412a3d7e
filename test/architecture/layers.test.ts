import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { createTestDirectory } from '../support/backend.js';

const LAYERS = ['core', 'infra', 'memory', 'services', 'server'];
const CLIENTS = ['client', 'mcp', 'cli', 'console'];
const SERVICES = readdirSync('src/services');

/** Lints one generated module for each [importing directory, imported module] pair, and returns the pairs that the linter rejects. */
function findRejectedImports(pairs) {
  const root = createTestDirectory();
  for (const file of ['biome.json', '.gitignore']) cpSync(file, join(root, file));
  for (const [index, [directory, target]] of pairs.entries()) {
    const file = join(root, 'src', directory, `probe-${index}.ts`);
    const specifier = target.endsWith('.js') ? relative(dirname(file), join(root, 'src', target)) : target;
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, `import { value } from '${specifier}';\n\nexport const copy = value;\n`);
  }
  const { stdout } = spawnSync(resolve('node_modules/.bin/biome'), ['lint', '--reporter=json', '--max-diagnostics=none', 'src'], {
    cwd: root,
    encoding: 'utf8',
  });
  const violations = JSON.parse(stdout).diagnostics.filter(({ category }) => category === 'lint/style/noRestrictedImports');
  return pairs.filter((_, index) => violations.some(({ location }) => location.path.endsWith(`probe-${index}.ts`)));
}

const createImportPairs = (directories, targets) =>
  directories.flatMap((directory) => targets.map((target) => [`${directory}/new`, `${target}/a.js`]));

test('every source directory belongs to a layer', () => {
  expect(readdirSync('src').toSorted()).toEqual([...LAYERS, ...CLIENTS, 'gen'].toSorted());
});

test('the linter rejects imports of a higher layer, of another service, of the service from a client, and of SQL outside the store', () => {
  const violations = [
    ...LAYERS.flatMap((layer, index) => createImportPairs([layer], [...LAYERS.slice(index + 1), ...CLIENTS])),
    ...createImportPairs(['infra/store'], [...LAYERS.slice(2), ...CLIENTS]),
    ...SERVICES.map((service) => ['services/new', `services/${service}/a.js`]),
    ...createImportPairs(CLIENTS, LAYERS.slice(1)),
    ...createImportPairs(['client'], ['cli', 'mcp', 'console']),
    ...[...LAYERS, ...CLIENTS].flatMap((directory) => ['kysely', 'pg'].map((name) => [directory, name])),
  ];
  expect(findRejectedImports(violations)).toEqual(violations);
});

test('the linter allows imports of a lower layer, and the documented exceptions', () => {
  const allowed = [
    ...LAYERS.flatMap((layer, index) => createImportPairs([layer], [...LAYERS.slice(0, index), 'gen/memory/v1'])),
    ...createImportPairs(CLIENTS.slice(1), ['core', 'gen/memory/v1', 'client']),
    ['infra/store', 'kysely'],
    ['server', 'mcp/http.js'],
    ['cli', 'server/app.js'],
  ];
  expect(findRejectedImports(allowed)).toEqual([]);
});
