import { ServiceError } from '../../core/api/errors.js';
import { MINUTE, SECOND } from '../../core/util/time.js';

/** A small probe can succeed where a real write fails, so a write failure is reported at least this long, unless a real write succeeds. */
const MIN_WRITE_FAILURE_MS = 5 * SECOND;
/** Without an integrity check, corruption is reported for this long after the last statement that encountered it. */
const UNVERIFIED_CORRUPTION_MS = 10 * MINUTE;

/** A failure of a database that still responds to queries. */
export class StoreFault extends ServiceError {
  constructor(
    readonly kind: 'corrupt' | 'unwritable',
    problem: string,
    remedy: string,
  ) {
    super(kind === 'corrupt' ? 'STORE_UNUSABLE' : 'STORE_UNAVAILABLE', problem, { remedy });
  }
}

/** Each probe rejects with the cause of the failure. */
export interface StoreProbes {
  /** Checks the preconditions of a write, without writing. */
  checkWritable(): Promise<unknown>;
  attemptWrite(): Promise<unknown>;
  /** Reads the entire database. */
  checkIntegrity?(): Promise<unknown>;
}

/** Tracks the faults that statements have encountered, because a ping reveals neither corruption nor a failure to write. */
export class StoreHealth {
  readonly #faults = new Map<StoreFault['kind'], { fault: StoreFault; time: number }>();
  #integrityCheck: Promise<unknown> | undefined;

  constructor(private readonly probes: StoreProbes) {}

  get corruption(): StoreFault | undefined {
    const { fault, time = 0 } = this.#faults.get('corrupt') ?? {};
    return this.probes.checkIntegrity || performance.now() - time < UNVERIFIED_CORRUPTION_MS ? fault : undefined;
  }

  /** Records `error` if it is a StoreFault, and rethrows it. */
  readonly recordAndThrow = (error: unknown): never => {
    if (error instanceof StoreFault) this.#faults.set(error.kind, { fault: error, time: performance.now() });
    throw error;
  };

  recordCommit(): void {
    this.#faults.delete('unwritable');
  }

  /** Rejects with the fault that currently prevents reads or writes. */
  async checkFaults(): Promise<void> {
    if (this.corruption) throw this.corruption;
    await this.probes.checkWritable();
    const failure = this.#faults.get('unwritable');
    if (!failure) return;
    if (performance.now() - failure.time < MIN_WRITE_FAILURE_MS) throw failure.fault;
    await this.probes.attemptWrite();
    this.recordCommit();
  }

  /** Runs the expensive probes too. */
  async runAllProbes(): Promise<void> {
    this.#integrityCheck ??= this.probes
      .checkIntegrity?.()
      .then(() => this.#faults.delete('corrupt'), this.recordAndThrow)
      .finally(() => {
        this.#integrityCheck = undefined;
      });
    await this.#integrityCheck;
    await this.checkFaults();
    await this.probes.attemptWrite();
  }
}
