import { type Clock, computeBackoffMs } from './time.js';

/**
 * A circuit breaker with exponential backoff. Each failure opens it, for longer the more consecutive failures there have been. When that
 * time has elapsed callers may try again, and a success resets the backoff. It only tracks state: callers check `isOpen` themselves.
 */
export class CircuitBreaker<Cause = unknown> {
  #failureCount = 0;
  #lastFailure: { cause: Cause; retryAt: number } | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly maxOpenMs = Infinity,
  ) {}

  /** Number of failures since the last success. */
  get failureCount(): number {
    return this.#failureCount;
  }

  get isOpen(): boolean {
    return this.#lastFailure !== undefined && this.clock() < this.#lastFailure.retryAt;
  }

  /** The failure that opened the breaker, or undefined if it is not open. */
  get openCause(): Cause | undefined {
    return this.isOpen ? this.#lastFailure?.cause : undefined;
  }

  recordFailure(cause: Cause): void {
    this.#failureCount++;
    this.#lastFailure = { cause, retryAt: this.clock() + Math.min(computeBackoffMs(this.#failureCount), this.maxOpenMs) };
  }

  recordSuccess(): void {
    this.#failureCount = 0;
    this.#lastFailure = undefined;
  }
}
