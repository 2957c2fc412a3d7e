// The other systems in the speed benchmark, with no chat model. Each uses the speed settings that its documentation offers.
import { withHindsightServer } from '../../peers/hindsight.mjs';
import { withNpmMem0 } from '../../peers/mem0-npm.mjs';

const BANK = { name: 'speed' };
/** Hindsight's default write concurrency. */
const WRITE_CONCURRENCY = 4;
/** Hindsight takes a token budget instead of a top-k. 600 tokens hold about 20 of the benchmark's messages. */
const RECALL_OPTIONS = { budget: 'low', max_tokens: 600, include: { entities: null } };

const toHindsightMessage = ({ author, text, time }) => ({ author, content: `${author}: ${text}`, time: new Date(time).toISOString() });

function withHindsight({ embedder: { url } }, work) {
  const embedder = { url, name: 'scripted', prefixes: { query: '', document: '' } };
  return withHindsightServer({ embedder, useReranker: false }, ({ description, retain, recall }) =>
    work({
      description: `${description}; no inference, no graph search, ${WRITE_CONCURRENCY} batches at once; recall with ${JSON.stringify(RECALL_OPTIONS)}`,
      store: (messages) => retain({ ...BANK, messages: messages.map(toHindsightMessage) }, WRITE_CONCURRENCY),
      // Hindsight rejects a query without a word.
      search: async (query) => (/[\p{L}\p{N}]/u.test(query) ? (await recall(BANK, { query, ...RECALL_OPTIONS })).length : 0),
    }),
  );
}

/** Each function starts a new system and calls `work({ description, store(messages), search(query) })`. `search` returns a hit count. */
export const PEERS = {
  mem0: ({ embedder }, work) => withNpmMem0({ embedder }, work),
  async 'mem0 on Weaviate'({ embedder, weaviate }, work) {
    if (!weaviate) throw new Error('this peer needs a Weaviate');
    return await withNpmMem0({ embedder, weaviate }, work);
  },
  Hindsight: withHindsight,
};
