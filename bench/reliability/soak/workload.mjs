// The soak benchmark's workload. Each new message replaces the oldest one, so the data size stays constant.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { Code } from '@connectrpc/connect';
import { Mode, Phase, timestampFromDate } from '../../../dist/client/connect.js';
import { connectGrpc } from '../../../dist/client/grpc.js';
import { createMcpHttpTransport, isSuccessfulRecall, readFinalProgress, readFirstMessage, withMcpClient } from '../../lib/fixtures.mjs';
import { ingestEvents, waitUntilIndexed } from '../../lib/measurement.mjs';
import { createMessageGenerator, toMessageEvent, toSource } from '../../lib/multilingual-corpus.mjs';

export const workspace = 'soak';
export const MESSAGE_COUNT = 1000;

const assertRecalled = (response) =>
  assert(isSuccessfulRecall(response), `an empty or degraded answer: ${response.degraded ?? response.note}`);
const assertRebuildDone = ({ phase, error }) => assert(phase === Phase.DONE, `the rebuild ended as ${Phase[phase]}: ${error}`);

/** Populates the workspace, and returns `[name, intervalMs, work]` for each activity. */
export async function startActivities({ service, grpc, stream, recordLatency }) {
  const { memory, admin } = service;
  const generateMessage = createMessageGenerator();
  const messageWindow = Array.from({ length: MESSAGE_COUNT }, () => generateMessage());
  await ingestEvents(service, workspace, messageWindow.map(toMessageEvent));
  await memory.consolidate({ workspace });
  await waitUntilIndexed(service, workspace);

  /** Picks from the middle half: older messages are about to be deleted, and newer ones may not be indexed yet. */
  const pickStableMessage = () => messageWindow[Math.floor(MESSAGE_COUNT * (0.25 + Math.random() / 2))];
  const createRecallRequest = () => ({ workspace, query: pickStableMessage().query });
  const createNextEvent = () => toMessageEvent(messageWindow[messageWindow.push(generateMessage()) - 1]);
  const createReplacementRequest = () => ({
    workspace,
    events: [createNextEvent(), { event: { case: 'deletion', value: toSource(messageWindow.shift()) } }],
  });
  const ingest = async (request) => assert.equal((await memory.ingest(request)).accepted, request.events.length);
  const recall = async (clients) => assertRecalled(await clients.memory.recall(createRecallRequest()));

  function editMessage() {
    // Edits a message outside the queried range, since a message is not searchable while its edit is being indexed.
    const message = messageWindow[MESSAGE_COUNT / 10];
    return ingest({
      workspace,
      events: [toMessageEvent({ ...message, text: generateMessage().text, editTime: timestampFromDate(new Date()) })],
    });
  }

  async function forgetMessage() {
    assert.equal((await memory.forget({ workspace, sources: [toSource(messageWindow.shift())] })).messages, 1);
    await ingest({ workspace, events: [createNextEvent()] });
  }

  const runMcpSession = () =>
    withMcpClient(createMcpHttpTransport(service, workspace), async (callTool) => {
      for (let i = 0; i < 3; i++) assertRecalled(await callTool('recall', { query: pickStableMessage().query }));
    });

  const cancelRecall = () =>
    memory
      .recall({ ...createRecallRequest(), enhanced: true }, { signal: AbortSignal.timeout(1 + Math.floor(Math.random() * 10)) })
      .catch((error) => assert([Code.Canceled, Code.DeadlineExceeded].includes(error.code), error));

  async function recallOnNewConnections() {
    const clients = connectGrpc(new URL(service.grpcUrl).host, { channelOptions: { 'grpc.use_local_subchannel_pool': 1 } });
    await recall(clients).finally(clients.close);
    await recall({ memory: { recall: (request) => memory.recall(request, { headers: { connection: 'close' } }) } });
  }

  async function abandonExports() {
    await readFirstMessage((options) => admin.export({ workspace }, options));
    await readFirstMessage(() => grpc.admin.export({ workspace }));
  }

  async function runRebuilds() {
    const startRebuild = () => readFirstMessage((options) => memory.rebuild({ workspace }, options));
    await startRebuild();
    await sleep(100);
    await memory.cancelRebuild({ workspace });
    await startRebuild();
    await readFirstMessage(() => grpc.memory.watchRebuild({ workspace }));
    assertRebuildDone(await readFinalProgress(memory.watchRebuild({ workspace })));
  }

  async function cycleTemporaryWorkspace() {
    const messages = Array.from({ length: 50 }, () => generateMessage());
    const target = { workspace: `passing-${messages[0].id}` };
    await ingest({ ...target, events: messages.map(toMessageEvent) });
    await memory.consolidate(target);
    assertRebuildDone(await readFinalProgress(memory.rebuild({ ...target, mode: Mode.REINDEX })));
    assertRecalled(await memory.recall({ ...target, query: messages[0].query }));
    assert(!(await admin.deleteWorkspace(target)).indexPending);
  }

  return [
    ['Recall by Connect', 500, () => recordLatency('Recall', () => recall(service))],
    ['Recall by gRPC', 500, () => recordLatency('Recall', () => recall(grpc))],
    ['Ingest and deletion by RPC', 1000, () => recordLatency('Ingest', () => ingest(createReplacementRequest()))],
    ['Ingest and deletion by JetStream', 1000, () => stream.publish(createReplacementRequest())],
    ['an edit', 3000, editMessage],
    ['a cancelled Recall', 2000, cancelRecall],
    ['new connections', 3000, recallOnNewConnections],
    ['an MCP session', 5000, runMcpSession],
    ['abandoned exports', 7000, abandonExports],
    ['Consolidate', 11_000, () => memory.consolidate({ workspace })],
    ['a workspace made and deleted', 13_000, cycleTemporaryWorkspace],
    ['Forget', 17_000, forgetMessage],
    ['Prune', 19_000, () => memory.prune({ workspace })],
    ['rebuilds, cancelled and abandoned', 47_000, runRebuilds],
  ];
}
