import { expect, test } from 'vitest';
import { CircuitBreaker } from '../../src/core/util/circuit-breaker.js';

test('the open time doubles with each failure up to maxOpenMs, and a success resets it', () => {
  let now = 0;
  const breaker = new CircuitBreaker(() => now, 3000);
  function expectFailureToOpenFor(openMs) {
    breaker.recordFailure('outage');
    now += openMs - 1;
    expect([breaker.isOpen, breaker.openCause]).toEqual([true, 'outage']);
    now += 1;
    expect([breaker.isOpen, breaker.openCause]).toEqual([false, undefined]);
  }
  for (const openMs of [1000, 2000, 3000, 3000]) expectFailureToOpenFor(openMs);

  breaker.recordFailure('outage');
  expect(breaker.failureCount).toBe(5);
  breaker.recordSuccess();
  expect([breaker.isOpen, breaker.failureCount]).toEqual([false, 0]);
  expectFailureToOpenFor(1000);
});
