// Operations for the owner and tag options of the CLI commands and the MCP tools. ../scaling.mjs defines an operation's fields.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { isSuccessfulRecall } from '../../lib/fixtures.mjs';
import { defineCommand, getExportPath, hasEntries } from './cli-operations.mjs';
import { defineTool } from './mcp-and-console-operations.mjs';
import { workspace } from './workspace-fixture.mjs';

const [ownerId, tag] = ['cli-owner', 'cli-tag'];
const MEM0_MEMORY_COUNT = 20;
const OWNER_FLAGS = ['--owner-id', ownerId];
const FILTER_FLAGS = [...OWNER_FLAGS, '--tag', tag];

/** Adds a tagged message and a pinned, tagged memory, which belong to the owner unless `fields` overrides it. Returns the message. */
async function addTaggedItems(fixture, fields = { ownerId }) {
  const { text, query } = fixture.generateMessage();
  const value = { text, tags: [tag], ...fields };
  await fixture.service.memory.ingest({ workspace, events: [{ event: { case: 'message', value } }] });
  const { memory } = await fixture.service.admin.createMemory({ workspace, ...value, pinned: true });
  fixture.taggedMemoryId = memory.id;
  return { query };
}

const unpinMemory = (fixture) => fixture.service.admin.updateMemory({ workspace, id: fixture.taggedMemoryId, pinned: false });

/** `getArgs` takes the added message. */
const defineOwnerCommand = (name, getArgs, isCorrect, options) =>
  defineCommand(name, async (fixture) => getArgs(await addTaggedItems(fixture), fixture), isCorrect, {
    ...{ variant: 'an owner', after: unpinMemory, ...options },
  });

const defineTagTool = (name, getInput, isCorrect) => ({
  ...defineTool(name, async (fixture) => ({ ...getInput(await addTaggedItems(fixture, { channel: tag })), tags: [tag] }), isCorrect),
  ...{ variant: 'a tag', after: unpinMemory },
});

function writeMem0Export({ directory, generateMessage }) {
  const path = join(directory, 'mem0.json');
  const messages = Array.from({ length: MEM0_MEMORY_COUNT }, () => generateMessage());
  writeFileSync(path, JSON.stringify({ results: messages.map(({ id, text }) => ({ id, memory: text, user_id: ownerId })) }));
  return [path, '--no-wait'];
}

// biome-ignore format: one operation to a line
export const OWNER_AND_TAG_OPERATIONS = [
  defineOwnerCommand('recall', ({ query }) => [query, ...FILTER_FLAGS], isSuccessfulRecall),
  defineOwnerCommand('summary', () => FILTER_FLAGS, hasEntries('summaries')),
  defineOwnerCommand('messages', () => FILTER_FLAGS, hasEntries('messages')),
  defineOwnerCommand('memories list', () => FILTER_FLAGS, hasEntries('memories')),
  defineOwnerCommand('channels', () => OWNER_FLAGS, hasEntries('channels')),
  defineOwnerCommand('export', (_, fixture) => [getExportPath(fixture), ...OWNER_FLAGS], ({ events }) => events > 0, { isLinear: true }),
  defineCommand('ingest', writeMem0Export, ({ accepted }) => accepted > 0, { variant: `${MEM0_MEMORY_COUNT} mem0 memories` }),
  defineOwnerCommand('forget', () => OWNER_FLAGS, ({ messages }) => messages > 0, { after: undefined }),
  defineTagTool('recall', ({ query }) => ({ query }), hasEntries('items')),
  defineTagTool('get_summary', () => ({}), hasEntries('summaries')),
];
