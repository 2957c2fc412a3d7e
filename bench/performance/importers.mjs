// Measures the time and peak memory of each CLI importer as the history grows, with no embeddings.
import { appendFileSync, mkdirSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { timestampDate } from '../../dist/client/connect.js';
import { createCorpus } from '../lib/corpus.mjs';
import { withService, withTempDirectory } from '../lib/embedded-service.mjs';
import { HEAP_LIMIT_FLAGS, measureCliCommand } from './export-import.mjs';

const writeJson = (path, value) => writeFileSync(path, JSON.stringify(value, null, 2));
const listDistinct = (rows, key) => [...new Set(rows.map((row) => row[key]))];

/** Each function writes `rows` into `directory` in one format, and returns the `memoryd ingest` arguments that import them. */
export const WRITERS_BY_FORMAT = {
  jsonl(directory, rows) {
    writeFileSync(join(directory, 'chat.jsonl'), rows.map((row) => `${JSON.stringify(row)}\n`).join(''));
    return [join(directory, 'chat.jsonl')];
  },
  // No ids and no UTC offsets, which is the importer's slowest case.
  csv(directory, rows) {
    const formatRow = ({ channel, author, time, text }) =>
      [channel, author, time.toISOString().slice(0, 19).replace('T', ' '), text].map((cell) => `"${cell.replaceAll('"', '""')}"`);
    writeFileSync(join(directory, 'chat.csv'), ['channel,author,time,text', ...rows.map(formatRow)].join('\r\n'));
    return [directory, '--time-zone', 'Asia/Tokyo'];
  },
  slack(directory, rows) {
    const listEntities = (key) => listDistinct(rows, key).map((name) => ({ id: name.toUpperCase(), name }));
    writeJson(join(directory, 'users.json'), listEntities('author'));
    writeJson(join(directory, 'channels.json'), listEntities('channel'));
    const toPost = ({ author, text, time }, i) => ({
      ...{ type: 'message', user: author.toUpperCase(), text, ts: `${Math.floor(time / 1000)}.${String(i).padStart(6, '0')}` },
      blocks: [{ type: 'rich_text', elements: [{ type: 'rich_text_section', elements: [{ type: 'text', text }] }] }],
    });
    for (const [path, dayRows] of Map.groupBy(rows, ({ channel, time }) =>
      join(directory, channel, `${time.toISOString().slice(0, 10)}.json`),
    )) {
      mkdirSync(join(path, '..'), { recursive: true });
      writeJson(path, dayRows.map(toPost));
    }
    return [directory];
  },
  // A single channel, to maximize the file size.
  discord(directory, rows) {
    const path = join(directory, 'chat.json');
    writeFileSync(path, '{"channel": {"id": "1", "type": "GuildTextChat", "name": "general"}, "messages": [');
    for (const [i, { id, author, text, time }] of rows.entries()) {
      const roles = [{ id: '900000000000000001', name: 'Member', color: null, position: 1 }];
      const post = {
        ...{ id, type: 'Default', timestamp: time, timestampEdited: null, callEndedTimestamp: null, isPinned: false, content: text },
        author: { id: author, name: author, discriminator: '0000', nickname: author, isBot: false, roles, avatarUrl: 'a'.repeat(100) },
        ...{ attachments: [], embeds: [], stickers: [], reactions: [], mentions: [], inlineEmojis: [] },
      };
      appendFileSync(path, `${i > 0 ? ',' : ''}${JSON.stringify(post, null, 2)}`);
    }
    appendFileSync(path, ']}');
    return [path, '--public'];
  },
};

const getDirectorySizeMiB = (directory) =>
  readdirSync(directory, { recursive: true }).reduce((sum, path) => sum + statSync(join(directory, path)).size, 0) / 2 ** 20;

export default async function benchmarkImporters({ messages, only, sizes = [2000, 200_000] }) {
  process.env.NODE_OPTIONS = HEAP_LIMIT_FLAGS;
  const table = {};
  for (const size of sizes) {
    const rows = createCorpus(size, messages).events.map(({ event: { value } }) => ({ ...value, time: timestampDate(value.time) }));
    for (const format of only?.split(',') ?? Object.keys(WRITERS_BY_FORMAT)) {
      await withTempDirectory(async (directory) => {
        const args = ['ingest', ...WRITERS_BY_FORMAT[format](directory, rows), '--no-wait'];
        const metrics = await withService({ EMBEDDING_MODEL_GROUP: 'none' }, (service) => measureCliCommand(service, args));
        table[`${format} ${size}`] = { ...metrics, 'input MiB': Number(getDirectorySizeMiB(directory).toFixed(1)) };
      });
    }
  }
  console.log('SQLite, with no embeddings. An import ends when all is stored.');
  console.table(table);
}
