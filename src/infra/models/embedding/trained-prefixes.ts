/** The prefixes that each model family was trained with. Without them, its similarities are less accurate. The first match applies. */
const TRAINED_PREFIXES: [modelName: RegExp, query: string, document: string][] = [
  [/\be5-(?:small|base|large)(?!.{0,80}instruct)/i, 'query: ', 'passage: '],
  [/nomic-embed-text/i, 'search_query: ', 'search_document: '],
  [/embeddinggemma/i, 'task: search result | query: ', 'title: none | text: '],
  [/mxbai-embed-large/i, 'Represent this sentence for searching relevant passages: ', ''],
  [/qwen3-embedding/i, 'Instruct: Given a question, retrieve the chat messages that answer it\nQuery: ', ''],
];

export function findTrainedPrefixes(model: string) {
  const [, query = '', document = ''] = TRAINED_PREFIXES.find(([modelName]) => modelName.test(model)) ?? [];
  return { query, document };
}
