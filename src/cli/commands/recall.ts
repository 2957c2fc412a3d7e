import type { Command } from 'commander';
import type { Clients } from '../../client/connect.js';
import {
  type Confidence,
  ConfidenceSchema,
  type Explanation,
  type Item,
  KindSchema,
  Omission,
  type RecallRequest,
  RecallRequestSchema,
  type RecallResponse,
  RecallResponseSchema,
  type Signal,
} from '../../client/messages.js';
import { MEMORY_KINDS } from '../../core/domain/kinds.js';
import { truncateText } from '../../core/text/strings.js';
import { createOwnerOption, createTagOption } from '../attribute-options.js';
import { addCommand, collectCommaSeparated, collectRepeated, KIND_FLAGS, parseInteger, WORKSPACE_FLAGS } from '../command-helpers.js';
import { formatEnum, parseEnum, parseProtoMessage } from '../option-parsers.js';
import { connectToService } from '../service-client.js';
import { formatCount, formatTable, formatTimestamp, type OutputOptions, printNotice, printResult, toWireJson } from '../terminal/output.js';

type RecallOptions = OutputOptions & { workspace: string; kind?: string[]; minConfidence?: string; in?: string[] };

const MAX_OMITTED_ROWS = 10;
const MAX_SIGNALS_PER_ROW = 4;
const MAX_TEXT_CELL_LENGTH = 50;

const formatSignals = (signals: Signal[]) => signals.map(({ name, points }) => `${name} ${points.toFixed(1)}`).join(', ');

const sumPoints = (signals: Signal[]) => signals.reduce((total, { points }) => total + points, 0);

function formatConfidence(confidence: Confidence, { smallTalk, relevance }: Explanation): string {
  const level = confidence ? formatEnum(ConfidenceSchema, confidence) : `none (${smallTalk ? 'small talk' : 'no search results'})`;
  return relevance.length > 0 ? `${level} at ${sumPoints(relevance).toFixed(1)}: ${formatSignals(relevance)}` : level;
}

function formatQueryAnalysis(explanation: Explanation, confidence: Confidence): string[] {
  const { terms, speakers, periods, rewrites } = explanation;
  const rows = {
    terms: terms.join(' ') || 'none (the query has no search terms)',
    speakers: speakers.join(', '),
    dates: periods
      .map(({ text, startTime, endTime }) => `${text} (${formatTimestamp(startTime)} to ${formatTimestamp(endTime)})`)
      .join(', '),
    rewrites: rewrites.join(' | '),
    confidence: formatConfidence(confidence, explanation),
  };
  return formatTable(Object.entries(rows).filter(([, value]) => value));
}

const toCandidateRow = ({ score, omission, text, signals }: Item) => [
  score.toFixed(1),
  omission ? Omission[omission].toLowerCase().replace('_', ' ') : 'in context',
  truncateText(text, MAX_TEXT_CELL_LENGTH),
  formatSignals(signals.toSorted((a, b) => Math.abs(b.points) - Math.abs(a.points)).slice(0, MAX_SIGNALS_PER_ROW)),
];

/** Formats the query analysis and candidate table that `--explain` prints. */
function formatExplanation({ explanation, items, confidence }: RecallResponse): string[] {
  if (!explanation) return [];
  const candidates = [...items, ...explanation.leftOut.slice(0, MAX_OMITTED_ROWS)];
  const remainingCount = explanation.leftOut.length - MAX_OMITTED_ROWS;
  return [
    ...formatQueryAnalysis(explanation, confidence),
    ...(candidates.length > 0
      ? ['', ...formatTable([['SCORE', 'OUTCOME', 'TEXT', 'LARGEST SIGNALS'], ...candidates.map(toCandidateRow)])]
      : []),
    ...(remainingCount > 0 ? [`--json lists ${formatCount(remainingCount, 'more candidate')}, and every signal.`] : []),
  ];
}

/** Returns the cause of a response with no items. Without `--explain`, repeats the request to get an explanation. */
async function explainEmptyResponse({ memory, admin }: Clients, request: RecallRequest, response: RecallResponse): Promise<string> {
  // Throws for an unknown workspace, which would otherwise look like an empty result.
  await admin.getWorkspace({ workspace: request.workspace });
  const { explanation } = request.explain ? response : await memory.recall({ ...request, explain: true, peek: true, enhanced: false });
  if (explanation?.smallTalk) return 'No results: the query is small talk.';
  if (explanation?.leftOut.some(({ omission }) => omission === Omission.OFF_TOPIC))
    return 'No results of high confidence: pass --min-confidence low to get the best candidates.';
  return request.tags.length + request.channels.length > 0 ? 'Nothing relevant matches the --tag and --in filters.' : 'Nothing relevant.';
}

async function runRecall(
  words: string[],
  { json, kind, in: channels, minConfidence: confidenceName, ...fields }: RecallOptions,
): Promise<void> {
  const clients = connectToService();
  const kinds = kind?.map((value) => parseEnum(KindSchema, value, '--kind'));
  const minConfidence = confidenceName === undefined ? undefined : parseEnum(ConfidenceSchema, confidenceName, '--min-confidence');
  const request = parseProtoMessage(RecallRequestSchema, { ...fields, kinds, channels, minConfidence, query: words.join(' ') });
  const response = await clients.memory.recall(request);
  printResult({ json }, toWireJson(RecallResponseSchema, response), () => [
    ...(response.context ? [response.context] : []),
    ...formatExplanation(response),
  ]);
  if (json) return;
  if (response.confidence && !request.explain) printNotice(`Confidence: ${formatEnum(ConfidenceSchema, response.confidence)}.`);
  if (response.degraded.includes('disabled'))
    return printNotice(
      'Degraded (disabled): memory is disabled for the service or for this workspace. Run `memoryd workspaces` for details.',
    );
  if (response.degraded.length > 0) return printNotice(`Degraded (${response.degraded.join(', ')}). Run \`memoryd doctor\` for details.`);
  if (response.context) return;
  if (response.items.length > 0) return printNotice('No matching item fits in the context block: increase --max-length.');
  printNotice(await explainEmptyResponse(clients, request, response));
}

export function addRecallCommand(program: Command): void {
  addCommand(program, 'recall <query...>', 'print the context block for a query')
    .requiredOption(WORKSPACE_FLAGS, 'workspace name')
    .option('--channel <id>', 'channel that the reply is for; required to search a private channel')
    .option('--author-id <id>', 'author id of the user who is asking')
    .addOption(createOwnerOption("also search this owner's private data"))
    .addOption(createTagOption())
    .option('--in <channel>', 'include only items from this channel; repeatable', collectRepeated)
    .option('--limit <n>', 'maximum number of items', parseInteger)
    .option('--max-length <n>', 'maximum length of the context block, in characters', parseInteger)
    .option('--min-similarity <x>', 'minimum similarity of a vector match, 0 to 1')
    .option('--min-confidence <level>', 'low returns the best candidates even if the evidence is weak; high returns none in that case')
    .option(KIND_FLAGS, `comma-separated kinds to include: message, ${MEMORY_KINDS.join(', ')}`, collectCommaSeparated)
    .option('--now <time>', 'reference time for relative dates such as "yesterday"')
    .option('--as-of <time>', 'return the items that were valid at this time, such as 2024-03-10T09:30:00Z')
    .option('--peek', 'do not increase the strength of the recalled items')
    .option('--enhanced', 'rerank the results, and rewrite the query if a chat model is configured')
    .option('--no-enhanced', 'disable reranking and query rewriting, overriding the service setting')
    .option('--explain', 'show the signals of each score and the omitted candidates')
    .action(runRecall);
}
