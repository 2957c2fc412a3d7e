// Interprets the error responses of OpenAI-compatible servers, which have no common format.
import { hasErrorReason, ServiceError } from '../../../core/api/errors.js';
import { HOUR, SECOND } from '../../../core/util/time.js';
import { HttpStatusError, TimeoutError } from './http-client.js';

/** HTTP statuses that can be caused by the request, rather than by the account or the server. */
const REJECTION_STATUSES = [400, 413, 422];
const TIMEOUT_STATUSES = [408, 504, 524];
/** Statuses of a failure during inference. Hugging Face Text Embeddings Inference uses 424. */
const INFERENCE_FAILURE_STATUSES = [424, 500];
const MAX_ERROR_LENGTH = 4000;
const MAX_RETRY_AFTER_MS = 24 * HOUR;

const BILLING_ERROR_PATTERN =
  /credit balance is too low|insufficient[ _](?:account )?(?:balance|credit|funds|quota)|arrearage|billing[ _]hard[ _]limit|api usage limits/i;
const CONTENT_POLICY_PATTERN = /moderat|flagged|content.?(?:filter|policy)/i;
const BATCH_TERM_PATTERN = /batch|inputs|items|texts|documents|array|elements/i;
const UPPER_BOUND_PATTERN = /(?:(?:larger|greater|more) than|at most|up to|max|limit|exceed|<=)[^\d"]{0,40}(\d{1,4})\b/gi;
const CONTEXT_LENGTH_PATTERN = /(?:context[ _](?:length|size|window)|max_model_len|n_ctx)\D{0,20}(\d{3,8})/i;

/** The provider has asked for no requests during the next `retryAfterMs`. */
export class RateLimitError extends ServiceError {
  constructor(
    groupName: string,
    readonly retryAfterMs: number,
    cause: HttpStatusError,
  ) {
    const problem = `returned HTTP ${cause.status}; the call will be retried after its Retry-After delay`;
    super('MODEL_UNAVAILABLE', `model group "${groupName}" ${problem}`, { cause });
  }
}

const getCause = (error: unknown) => (error instanceof ServiceError ? error.cause : undefined);

function hasStatus(error: unknown, statuses: number[]): error is ServiceError & { cause: HttpStatusError } {
  const cause = getCause(error);
  return cause instanceof HttpStatusError && statuses.includes(cause.status);
}

/** True if the provider returned an error status or was never reached, so that the call cannot have been billed. */
export function isUnbilled(error: unknown): boolean {
  if (error instanceof HttpStatusError) return true;
  for (let cause = error; cause instanceof Error; cause = cause.cause) {
    if (/^(?:ECONNREFUSED|ENOTFOUND|EAI_AGAIN|EHOSTUNREACH|ENETUNREACH|ERR_PROXY_TUNNEL)$/.test(Reflect.get(cause, 'code'))) return true;
  }
  return false;
}

export const isTimeout = (error: unknown) => getCause(error) instanceof TimeoutError || hasStatus(error, TIMEOUT_STATUSES);

/** True if either the input or an outage can have caused `error`. Only a request with known-good input can tell which. */
export const isAmbiguousFailure = (error: unknown): error is ServiceError =>
  !(error instanceof RateLimitError) && (isTimeout(error) || hasStatus(error, INFERENCE_FAILURE_STATUSES));

/** Returns the start of the provider's response if the request can have caused `error`, and an empty string otherwise. */
export function getRejectionText(error: unknown): string {
  const isRejection = hasErrorReason(error, 'MODEL_REFUSED') ? hasStatus(error, REJECTION_STATUSES) : hasStatus(error, [500, 501]);
  return isRejection ? String(getCause(error)).slice(0, MAX_ERROR_LENGTH) : '';
}

/** Returns the maximum number of texts per request that `error` states, if it is less than the length of `texts`. */
export function parseBatchLimit(error: unknown, texts: string[]): number | undefined {
  const rejectionText = getRejectionText(error);
  if (!BATCH_TERM_PATTERN.test(rejectionText)) return undefined;
  for (const [phrase, digits] of rejectionText.matchAll(UPPER_BOUND_PATTERN)) {
    const limit = Number(digits);
    // An error may quote the input, whose text must not set a limit.
    if (limit > 0 && limit < texts.length && !texts.some((text) => text.includes(phrase))) return limit;
  }
  return undefined;
}

/** Returns the context length in tokens that `error` states. A number that is quoted from `input` is ignored. */
export function parseContextLength(error: unknown, input: string): number | undefined {
  const match = CONTEXT_LENGTH_PATTERN.exec(getRejectionText(error));
  return match && !input.includes(match[0]) ? Number(match[1]) : undefined;
}

/** Returns the delay in the Retry-After header (seconds or an HTTP date), in `retry-after-ms`, or in Gemini's `retryDelay` field. */
function parseRetryAfterMs({ headers, body }: HttpStatusError, now: number): number | undefined {
  const retryAfter = headers['retry-after'] ?? /"retryDelay": ?"([\d.]{1,12})s"/.exec(body)?.[1];
  const delayMs =
    Number(headers['retry-after-ms']) ||
    Number(retryAfter) * SECOND ||
    // The response's Date header makes the delay independent of clock skew.
    (/gmt/i.test(retryAfter ?? '') ? Date.parse(retryAfter ?? '') - (Date.parse(headers.date ?? '') || now) : 0);
  return delayMs > 0 ? Math.min(delayMs, MAX_RETRY_AFTER_MS) : undefined;
}

/** The provider's error text may quote the input or the API key, so it is kept in `cause` and left out of the message. */
export function toServiceError(error: unknown, request: { groupName: string; envPrefix: string; body: object; now: number }): ServiceError {
  const { envPrefix } = request;
  const groupLabel = `model group "${request.groupName}"`;
  const createUnavailableError = (problem: string, remedy?: string) =>
    new ServiceError('MODEL_UNAVAILABLE', `${groupLabel} ${problem}`, { cause: error, remedy });
  if (error instanceof TimeoutError) return createUnavailableError('timed out', `check the server, or raise ${envPrefix}_TIMEOUT_SECONDS`);
  if (!(error instanceof HttpStatusError))
    return createUnavailableError('returned no valid response', `check ${envPrefix}_BASE_URL, and that the server is up`);

  const { status, body } = error;
  const problem = `returned HTTP ${status}`;
  const retryAfterMs = status === 429 || status >= 500 ? parseRetryAfterMs(error, request.now) : undefined;
  if (retryAfterMs) return new RateLimitError(request.groupName, retryAfterMs, error);
  const [billingErrorPhrase] = BILLING_ERROR_PATTERN.exec(body) ?? [];
  if (status === 402 || (billingErrorPhrase && !JSON.stringify(request.body).includes(billingErrorPhrase)))
    return createUnavailableError(`${problem}, because the account's credit or quota is exhausted`, "check the provider's billing");
  if (REJECTION_STATUSES.includes(status) || (status === 403 && CONTENT_POLICY_PATTERN.test(body)))
    return new ServiceError('MODEL_REFUSED', `${groupLabel} refused the request with HTTP ${status}`, { cause: error });
  if (status === 401 || status === 403) return createUnavailableError(problem, `check ${envPrefix}_API_KEY`);
  if (status === 404 || status < 400) return createUnavailableError(problem, `check ${envPrefix}_BASE_URL and ${envPrefix}_MODEL`);
  return createUnavailableError(`${problem}; the call will be retried`);
}
