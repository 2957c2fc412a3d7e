import { decodeSubjectToken } from '../../core/api/nats-subjects.js';
import { MINUTE } from '../../core/util/time.js';
import type { IngestDependencies } from '../../services/ingest/ingest.js';
import { ALL_WORKSPACES, type DeadLetter, type DeadLetterStream } from './dead-letters.js';
import { findObsoleteRejections } from './obsolete-rejections.js';

/** Full sweeps apply the retention period and imported tombstones, and cover a replica that crashed before its sweep. */
const FULL_SWEEP_INTERVAL_MS = 10 * MINUTE;
const PAGE_SIZE = 100;
const MAX_PAGE_BYTES = 4 * 2 ** 20;

/** Deletes the dead letters that the store has made obsolete. It compares the two, so a deletion during a NATS outage is not missed. */
export class DeadLetterSweeper {
  readonly #sweeps = new Map<string, { done: Promise<void>; hasStarted: boolean }>();
  #nextFullSweepAt = 0;

  constructor(
    private readonly deps: IngestDependencies,
    private readonly withStream: (operation: (stream: DeadLetterStream) => Promise<void>) => Promise<void>,
  ) {}

  /** Runs one sweep of `workspace` at a time. Callers share a sweep that has not started. After a failure, a full sweep is due. */
  sweepWorkspace(workspace: string): Promise<void> {
    const previous = this.#sweeps.get(workspace);
    if (previous && !previous.hasStarted) return previous.done;
    const runSweep = async () => {
      await previous?.done.catch(() => {});
      sweep.hasStarted = true;
      await this.#sweepLetters(workspace).finally(() => this.#sweeps.get(workspace) === sweep && this.#sweeps.delete(workspace));
    };
    const sweep = { done: Promise.resolve().then(runSweep), hasStarted: false };
    this.#sweeps.set(workspace, sweep);
    return sweep.done;
  }

  async sweepAllIfDue(): Promise<void> {
    if (this.deps.clock() < this.#nextFullSweepAt) return;
    this.#nextFullSweepAt = this.deps.clock() + FULL_SWEEP_INTERVAL_MS;
    await this.#sweepLetters(ALL_WORKSPACES);
  }

  async #sweepLetters(workspace: string | typeof ALL_WORKSPACES): Promise<void> {
    try {
      await this.withStream(async (stream) => {
        const page: DeadLetter[] = [];
        let pageBytes = 0;
        for await (const letter of stream.iterateDeadLetters(workspace)) {
          pageBytes += letter.envelope.payload.length;
          if (page.push(letter) < PAGE_SIZE && pageBytes < MAX_PAGE_BYTES) continue;
          await this.#sweepPage(stream, page.splice(0));
          pageBytes = 0;
        }
        await this.#sweepPage(stream, page);
      });
    } catch (error) {
      this.#nextFullSweepAt = 0;
      throw error;
    }
  }

  async #sweepPage(stream: DeadLetterStream, page: DeadLetter[]): Promise<void> {
    for (const [workspace, letters] of Map.groupBy(page, ({ envelope }) => decodeSubjectToken(envelope.subjectToken).workspace))
      for (const { seq } of await findObsoleteRejections(this.deps, workspace, letters)) await stream.deleteDeadLetter(seq);
  }
}
