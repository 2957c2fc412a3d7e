import { getErrorReason } from './error-reason.js';

/**
 * Whether `error` has the reason OVERLOADED. RESOURCE_EXHAUSTED alone also covers an exhausted budget and an oversized request, which a
 * retry does not fix.
 */
export const isOverloaded = (error: unknown) => getErrorReason(error) === 'OVERLOADED';

/** Returns 500 to 1,500 ms. The jitter prevents clients that were rejected together from retrying together. */
export const getOverloadRetryDelayMs = () => 500 + 1000 * Math.random();
