// The workspace under test, and the untimed setup steps of the operations.
import { timestampFromDate } from '../../../dist/client/connect.js';
import { connectGrpc } from '../../../dist/client/grpc.js';
import { DAY } from '../../../dist/core/util/time.js';
import { startServiceProcess } from '../../../test/support/service-process.mjs';
import { readFirstMessage } from '../../lib/fixtures.mjs';
import { generateImportRequests, toMemoryRecord } from '../../lib/import-requests.mjs';
import { waitUntilIndexed } from '../../lib/measurement.mjs';
import { createMessageGenerator, toMessageEvent, yieldsMemory } from '../../lib/multilingual-corpus.mjs';

export const workspace = 'bench';
/** The target workspace of the operations that import a full history. */
export const COPY_WORKSPACE = 'copy';
/** A constant rate, so that a day contains the same number of messages at every workspace size. */
const MESSAGES_PER_DAY = 200;

export class WorkspaceFixture {
  #pickCount = 0;

  constructor({ size, settings, model, directory, page, textsByLanguage }) {
    Object.assign(this, { size, settings, model, directory, page, generateMessage: createMessageGenerator(textsByLanguage) });
    const now = Date.now();
    this.messages = Array.from({ length: size }, (_, i) =>
      this.generateMessage({ time: new Date(now - ((size - i) * DAY) / MESSAGES_PER_DAY) }),
    );
    this.memories = this.messages.filter(yieldsMemory).map(toMemoryRecord);
  }

  async start() {
    this.service = await startServiceProcess(this.settings);
    this.grpc = connectGrpc(new URL(this.service.grpcUrl).host);
  }

  async stop() {
    this.grpc?.close();
    await this.service?.kill('SIGTERM');
  }

  waitUntilIndexed = () => waitUntilIndexed(this.service, workspace, 20);

  /** Steps through `items` with a prime stride, to sample the whole history. */
  #pickNext = (items) => items[(++this.#pickCount * 7919) % items.length];
  pickMessage = (language) => this.#pickNext(language ? this.messages.filter((message) => message.language === language) : this.messages);
  pickQuery = (language) => this.pickMessage(language).query;
  pickMemoryId = () => this.#pickNext(this.memories).id;

  async ingestMessages(count = 1, fields = {}) {
    const messages = Array.from({ length: count }, () => ({ ...this.generateMessage(), ...fields }));
    await this.service.memory.ingest({ workspace, events: messages.map(toMessageEvent) });
    return messages[0];
  }

  /** Consolidates one new message, which also refreshes the summaries. */
  async refreshSummaries() {
    await this.ingestMessages();
    await this.service.memory.consolidate({ workspace });
    return {};
  }

  async createMemory(flags) {
    const { id } = (await this.service.admin.createMemory({ workspace, text: this.generateMessage().text })).memory;
    if (flags) await this.service.admin.updateMemory({ workspace, id, ...flags });
    return id;
  }

  /** Adds a memory that has decayed enough for the next Prune to archive it. */
  async addDecayedMemory() {
    const message = this.generateMessage({ time: new Date(Date.now() - 1000 * DAY) });
    await this.service.admin.import(
      generateImportRequests(workspace, [message], [{ ...toMemoryRecord(message, 0), kind: 'event', arrivalTime: message.time }]),
    );
  }

  /** Adds a quarantined message, and returns the id of a failure. */
  async addQuarantinedMessage() {
    const message = { ...this.generateMessage(), consolidated: false, parkedTime: timestampFromDate(new Date()), parkedReason: 'refused' };
    await this.service.admin.import(generateImportRequests(workspace, [message], []));
    return (await this.service.admin.listFailures({ workspace })).failures[0].id;
  }

  /** Starts a rebuild that blocks on the chat model until `releaseModel` is called. */
  async startBlockedRebuild() {
    ({ promise: this.model.extractionBarrier, resolve: this.releaseModel } = Promise.withResolvers());
    await readFirstMessage((options) => this.service.memory.rebuild({ workspace, allHistory: true }, options));
  }
}
