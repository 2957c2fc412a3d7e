// Stores, mock models and client helpers shared by the scaling and soak benchmarks.
import assert from 'node:assert/strict';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { startModelServer } from '../../test/support/model-server.mjs';
import { startPostgres } from '../../test/support/servers/postgres.mjs';
import { withTempDirectory } from './embedded-service.mjs';
import { startMockEmbedder } from './measurement.mjs';
import { extractMemories } from './multilingual-corpus.mjs';

export const STORES = ['sqlite', 'postgres'];

/** A fixed reply size, of about one workspace summary with its rules. A real model's also depends on the number of members. */
const SUMMARY_LINE_COUNT = 20;
export const summarizeByCopying = ({ memories }) => memories.slice(-SUMMARY_LINE_COUNT).map(({ n, text }) => ({ text, memories: [n] }));

/** For each array in `groups`, returns the names listed in `only` (the `--only` value), or the whole group if none is listed. */
export function selectNames(only, ...groups) {
  const names = only?.split(',') ?? [];
  for (const name of names) assert(groups.flat().includes(name), `--only takes ${groups.flat().join(', ')}, not ${name}`);
  return groups.map((group) => (group.some((name) => names.includes(name)) ? group.filter((name) => names.includes(name)) : group));
}

/** Calls `work` with the settings of an empty `store`. Both stores use the embedded index. */
export async function withStore(store, work) {
  const postgres = store === 'postgres' ? await startPostgres({ fsync: true }) : undefined;
  return withTempDirectory((DATA_DIR) => work({ DATA_DIR, ...(postgres && { DATABASE_URL: postgres.url }) })).finally(() =>
    postgres?.remove(),
  );
}

/** Calls `work` with the mock chat model and the settings of all mock models. Extraction calls await `model.extractionBarrier`. */
export async function withMockModels(work) {
  const model = await startModelServer({
    async extract(call) {
      // The mock records every call, which would grow without bound.
      model.calls.length = 0;
      await model.extractionBarrier;
      return extractMemories(call);
    },
    summarize: summarizeByCopying,
  });
  return work(model, { ...model.chatSettings, ...model.rerankSettings, ...(await startMockEmbedder()) }).finally(model.stop);
}

/** Creates the files from which a hook derives its repository tag, and returns the directory of the repository. */
export function createRepository(parentDirectory) {
  const directory = join(parentDirectory, 'shop');
  mkdirSync(join(directory, '.git'), { recursive: true });
  writeFileSync(join(directory, '.git', 'HEAD'), 'ref: refs/heads/main\n');
  writeFileSync(join(directory, '.git', 'config'), '[remote "origin"]\nurl = git@git.example:acme/shop.git\n');
  return directory;
}

export const createMcpHttpTransport = ({ httpUrl }, workspace) =>
  new StreamableHTTPClientTransport(new URL(`${httpUrl}/mcp?workspace=${workspace}`));

/** Connects the official MCP client, and calls `work(callTool, client)`. */
export async function withMcpClient(transport, work) {
  const client = new Client({ name: 'bench', version: '1' });
  async function callTool(name, input) {
    const { isError, content } = await client.callTool({ name, arguments: input });
    assert(!isError, content[0].text);
    return JSON.parse(content[0].text);
  }
  try {
    await client.connect(transport);
    return await work(callTool, client);
  } finally {
    await client.close();
  }
}

/** Whether a Recall response is non-empty and not degraded. The MCP tool reports degradation in `note`; RPC and CLI in `degraded`. */
export const isSuccessfulRecall = ({ items, degraded, note }) => items?.length > 0 && !degraded?.length && !note;

/** Reads the first message of the stream that `openStream` returns, then cancels the stream. */
export async function readFirstMessage(openStream) {
  const controller = new AbortController();
  try {
    for await (const message of openStream({ signal: controller.signal })) return message;
  } finally {
    controller.abort();
  }
}

export const readFinalProgress = async (stream) => (await Array.fromAsync(stream)).at(-1).progress;
