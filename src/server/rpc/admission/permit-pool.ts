// Weighted semaphores that limit concurrent requests. A request keeps its permit while it waits in any downstream queue, so this limit also
// bounds every queue that clients can grow.
import { Code, ConnectError } from '@connectrpc/connect';
import { ServiceError } from '../../../core/api/errors.js';
import { LIMITS } from '../../../core/api/limits.js';
import type { Caller } from '../../../core/domain/caller.js';
import { metrics } from '../../../infra/telemetry/metrics.js';

/**
 * Each request class has a separate pool, so that overload in one class does not starve the others. `long` is for streams and Consolidate,
 * `cancel` for CancelRebuild, and `open` for streams that need no token. Metrics report the class in the label `lane`.
 */
export const REQUEST_CLASSES = ['read', 'write', 'long', 'cancel', 'mcp', 'open'] as const;
export type RequestClass = (typeof REQUEST_CLASSES)[number];

/** A request needs one permit for every `BYTES_PER_PERMIT` bytes, rounded up. */
export const BYTES_PER_PERMIT = 64 * 1024;

/** An owner to which permits are charged: a token's `Caller`, or a workspace name. */
type PermitHolder = Caller | string;

/**
 * Maximum ratio of a holder's permits to the pool's free permits: 1 for a workspace (at most 1/2 of the pool), 7 for a token (at most 7/8).
 */
const getShareRatio = (holder: PermitHolder) => (typeof holder === 'string' ? 1 : 7);

export class PermitPool {
  /** Caps the permits of one request, so that a request of the maximum size is admissible at any `capacity`. */
  readonly maxPermitsPerRequest: number;
  #freeCount: number;
  readonly #countByHolder = new Map<PermitHolder, number>();

  constructor(
    readonly name: RequestClass,
    capacity: number,
  ) {
    this.#freeCount = capacity;
    this.maxPermitsPerRequest = Math.floor(Math.min(LIMITS.requestBytes / BYTES_PER_PERMIT, capacity / 4));
    metrics.overloaded.inc({ lane: name }, 0);
    metrics.permitsInUse.inc({ lane: name }, 0);
  }

  /**
   * Acquires `count` permits for all `holders`, or releases them if `count` is negative. Throws OVERLOADED if a holder would exceed its
   * share.
   */
  adjustPermits(count: number, holders: PermitHolder[]): void {
    if (count > 0) for (const holder of holders) this.#requireShare(holder, count, this.#freeCount - count);
    this.#freeCount -= count;
    metrics.permitsInUse.inc({ lane: this.name }, count);
    for (const holder of holders) this.#adjustHolderCount(holder, count);
  }

  /** Charges `count` already acquired permits to an additional `holder`. Throws OVERLOADED if it would exceed its share. */
  chargeHolder(count: number, holder: PermitHolder): void {
    this.#requireShare(holder, count, this.#freeCount);
    this.#adjustHolderCount(holder, count);
  }

  #requireShare(holder: PermitHolder, count: number, freeCount: number): void {
    if ((this.#countByHolder.get(holder) ?? 0) + count <= getShareRatio(holder) * freeCount) return;
    metrics.overloaded.inc({ lane: this.name });
    const subject = typeof holder === 'string' ? 'this workspace has' : 'the service has';
    throw new ServiceError('OVERLOADED', `${subject} too many concurrent requests`, { remedy: 'wait a second and try again' });
  }

  #adjustHolderCount(holder: PermitHolder, count: number): void {
    const heldCount = (this.#countByHolder.get(holder) ?? 0) + count;
    if (heldCount > 0) this.#countByHolder.set(holder, heldCount);
    else this.#countByHolder.delete(holder);
  }
}

/** The permits that one call holds in a pool. Every method that reserves or charges permits can throw OVERLOADED. */
export class Permit implements Disposable {
  #permitCount = 0;
  #isReleased = false;
  readonly #holders: PermitHolder[];

  constructor(
    readonly pool: PermitPool,
    caller: Caller,
  ) {
    this.#holders = [caller];
  }

  /** Grows the reservation to cover `bytes`. It never shrinks, so a stream's reservation covers its largest message. */
  reserveBytes(bytes: number): void {
    // The last read of a request stream can complete after the call has ended.
    if (this.#isReleased) throw new ConnectError('the call has ended', Code.Canceled);
    const count = Math.min(Math.ceil(bytes / BYTES_PER_PERMIT) || 1, this.pool.maxPermitsPerRequest);
    if (count <= this.#permitCount) return;
    this.pool.adjustPermits(count - this.#permitCount, this.#holders);
    this.#permitCount = count;
  }

  /**
   * Reserves a declared length. A missing length or one above `LIMITS.requestBytes` reserves one permit, so that an oversized request fails
   * with the size error instead of OVERLOADED.
   */
  reserveDeclaredLength(length: string | number | null | undefined): void {
    const bytes = Number(length);
    this.reserveBytes(bytes <= LIMITS.requestBytes ? bytes : 0);
  }

  /** Charges the permits to `workspace` too, which is known only after the request is parsed. Only the first call has an effect. */
  assignWorkspace(workspace: string): void {
    if (this.#holders.length > 1) return;
    this.pool.chargeHolder(this.#permitCount, workspace);
    this.#holders.push(workspace);
  }

  [Symbol.dispose](): void {
    this.pool.adjustPermits(-this.#permitCount, this.#holders);
    this.#permitCount = 0;
    this.#isReleased = true;
  }
}

export type PermitPools = Record<RequestClass, PermitPool>;

export const createPermitPools = (capacity: number) =>
  Object.fromEntries(REQUEST_CLASSES.map((name) => [name, new PermitPool(name, capacity)])) as PermitPools;
