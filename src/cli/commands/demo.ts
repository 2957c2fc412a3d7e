import type { Command } from 'commander';
import { ConfidenceSchema, RecallResponseSchema } from '../../client/messages.js';
import { createSampleEvents, SAMPLE_CONVERSATION, SAMPLE_WORKSPACE } from '../../core/domain/sample-conversation.js';
import { addCommand } from '../command-helpers.js';
import { formatEnum } from '../option-parsers.js';
import { type OutputOptions, printNotice, printResult, toWireJson } from '../terminal/output.js';
import { waitUntilIndexed } from '../wait-until-indexed.js';

const QUESTIONS = [
  { channel: 'tokyo', query: 'What database do orders use?' },
  { channel: 'tokyo', query: 'Who is on vacation?' },
  { channel: 'backend', query: '認証はどこ？' },
  { channel: 'backend', query: '請求書の締め日は？' },
  { channel: 'backend', query: 'Do you know a good pancake recipe?' },
  { channel: 'backend', query: 'Thanks!' },
];

async function runDemo(options: OutputOptions): Promise<void> {
  const { withTemporaryServer } = await import('../temporary-server.js');
  // The chat model is disabled so that the demo incurs no cost.
  const results = await withTemporaryServer({ MEMORY_CONSOLIDATION_MODEL_GROUP: '', MEMORY_WEAVIATE_URL: '' }, async (clients) => {
    await clients.memory.ingest({ workspace: SAMPLE_WORKSPACE, events: createSampleEvents(Date.now()) });
    const { lastError } = await waitUntilIndexed(clients, SAMPLE_WORKSPACE);
    if (lastError) printNotice(`Using keyword search only: ${lastError}`);
    return Array.fromAsync(QUESTIONS, async (question) => ({
      ...question,
      response: await clients.memory.recall({ workspace: SAMPLE_WORKSPACE, ...question }),
    }));
  });

  const recalls = results.map(({ response, ...question }) => ({ ...question, response: toWireJson(RecallResponseSchema, response) }));
  printResult(options, { conversation: SAMPLE_CONVERSATION, recalls }, () => [
    'Remembered:',
    ...SAMPLE_CONVERSATION.map(({ channel, author, text }) => `  #${channel} ${author}: ${text}`),
    ...results.flatMap(({ channel, query, response }) => [
      '',
      `Asked in #${channel}: ${query}`,
      ...(response.context
        ? [response.context, `(${formatEnum(ConfidenceSchema, response.confidence)} confidence)`]
        : ['(no results, so an empty context)']),
    ]),
  ]);
}

export function addDemoCommand(program: Command): void {
  addCommand(program, 'demo', 'ingest and recall a sample conversation on a temporary server').action(runDemo);
}
