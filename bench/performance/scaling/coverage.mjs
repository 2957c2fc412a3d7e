// Checks that every RPC, CLI command, MCP tool and console page has an operation in the scaling benchmark.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { MemoryAdminService } from '../../../dist/gen/memory/v1/admin_pb.js';
import { MemoryService } from '../../../dist/gen/memory/v1/memory_pb.js';
import { withService } from '../../lib/embedded-service.mjs';
import { createMcpHttpTransport, withMcpClient } from '../../lib/fixtures.mjs';
import { runCli } from './cli-operations.mjs';

/** Parses `--help`. A command with subcommands is listed as its subcommands. */
async function listCommands(path) {
  const [, listing = ''] = /^Commands:\n(.*?)(?:\n\n|$(?!\n))/ms.exec(await runCli([...path, '--help'])) ?? [];
  const names = (listing.match(/(?<=^ {2})[\w-]+/gm) ?? []).filter((name) => name !== 'help');
  if (names.length === 0) return [path.join(' ')];
  if (path.length > 0) return names.map((name) => [...path, name].join(' '));
  return (await Array.fromAsync(names, (name) => listCommands([name]))).flat();
}

const listTools = (service) => withMcpClient(createMcpHttpTransport(service, 'any'), async (_, client) => (await client.listTools()).tools);
const readRouterSource = () => readFileSync(new URL('../../../src/console/router.ts', import.meta.url), 'utf8');

export async function assertFullCoverage(operations) {
  const namesByInterface = {
    rpc: [...MemoryService.methods, ...MemoryAdminService.methods].map(({ name }) => name),
    cli: await listCommands([]),
    mcp: (await withService({ EMBEDDING_MODEL_GROUP: 'none' }, listTools)).map(({ name }) => name),
    console: /type PageName =([^;]+)/.exec(readRouterSource())[1].match(/\w+/g),
  };
  const covered = new Set(operations.map(({ interfaceName, name }) => `${interfaceName === 'importer' ? 'cli' : interfaceName} ${name}`));
  const missing = Object.entries(namesByInterface).flatMap(([interfaceName, names]) =>
    names.map((name) => `${interfaceName} ${name}`).filter((key) => !covered.has(key)),
  );
  assert(missing.length === 0, `missing operations in bench/performance/scaling: ${missing.join(', ')}`);
  console.log(
    `Covered: ${Object.entries(namesByInterface)
      .map(([interfaceName, names]) => `${names.length} ${interfaceName}`)
      .join(', ')}.`,
  );
}
