// Measures the time and peak memory of CLI export and import as the workspace grows, with no embeddings.
import { once } from 'node:events';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { spawnCli } from '../../test/support/service-process.mjs';
import { createCorpus } from '../lib/corpus.mjs';
import { withService, withTempDirectory } from '../lib/embedded-service.mjs';
import { ingestEvents, measureMs, readMemoryMiB, waitUntilIndexed } from '../lib/measurement.mjs';

const workspace = 'bench';
/** Without a limit, V8 accumulates garbage in a long run, which looks like growth. With it, real growth ends in an out-of-memory error. */
export const HEAP_LIMIT_FLAGS = '--max-old-space-size=128 --max-semi-space-size=8';
/** /proc has no entry for an exited process, so the CLI prints its own peak RSS on exit. */
const PRINT_PEAK_RSS_FLAG = `--import=data:text/javascript,${encodeURIComponent('process.on("exit", () => console.error(process.resourceUsage().maxRSS))')}`;

/** Starts a new process for each step, so that its peak RSS covers only that step. */
const runStep = (DATA_DIR, work) => withService({ DATA_DIR, EMBEDDING_MODEL_GROUP: 'none' }, work);

export async function measureCliCommand(service, args) {
  let stderr = '';
  const ms = await measureMs(async () => {
    const cli = spawnCli([...args, '--workspace', workspace], {
      MEMORY_URL: service.httpUrl,
      NODE_OPTIONS: `${HEAP_LIMIT_FLAGS} ${PRINT_PEAK_RSS_FLAG}`,
    });
    const [output, [code]] = await Promise.all([text(cli.stderr), once(cli, 'exit'), text(cli.stdout)]);
    if (code !== 0) throw new Error(`${args[0]} failed: ${output}`);
    stderr = output;
  });
  return {
    messages: (await service.admin.getWorkspace({ workspace })).workspace.messages,
    seconds: Number((ms / 1000).toFixed(1)),
    'service peak MiB': readMemoryMiB(service.child.pid, 'VmHWM'),
    'CLI peak MiB': Math.round(Number(stderr.trim().split('\n').at(-1)) / 1024),
  };
}

export default async function benchmarkExportImport({ messages, sizes = [25_000, 250_000] }) {
  process.env.NODE_OPTIONS = HEAP_LIMIT_FLAGS;
  const rows = {};
  for (const size of sizes) {
    await withTempDirectory(async (directory) => {
      const [sourceDirectory, targetDirectory, file] = ['from', 'to', 'export.jsonl'].map((name) => join(directory, name));
      await runStep(sourceDirectory, (service) =>
        ingestEvents(service, workspace, createCorpus(size, messages).events).then(() => waitUntilIndexed(service, workspace)),
      );
      const exported = await runStep(sourceDirectory, (service) => measureCliCommand(service, ['export', file]));
      rows[`export ${size}`] = { ...exported, 'file MiB': Number((statSync(file).size / 2 ** 20).toFixed(1)) };
      rows[`import ${size}`] = await runStep(targetDirectory, (service) => measureCliCommand(service, ['import', file]));
    });
  }
  console.log('SQLite, with no embeddings. An import ends when all is searchable.');
  console.table(rows);
}
