import { Code } from '@connectrpc/connect';

const CODE_BY_REASON = {
  INVALID_FIELD: Code.InvalidArgument,
  INVALID_SETTING: Code.FailedPrecondition,
  UNAUTHENTICATED: Code.Unauthenticated,
  PERMISSION_DENIED: Code.PermissionDenied,
  NOT_FOUND: Code.NotFound,
  SYSTEM_DISABLED: Code.FailedPrecondition,
  WORKSPACE_DISABLED: Code.FailedPrecondition,
  OWNER_CONFLICT: Code.FailedPrecondition,
  NOT_RESTORABLE: Code.FailedPrecondition,
  MEMORY_FORGOTTEN: Code.FailedPrecondition,
  IDEMPOTENCY_KEY_REUSED: Code.AlreadyExists,
  ETAG_MISMATCH: Code.Aborted,
  EXPORT_OUTDATED: Code.Aborted,
  REBUILD_RUNNING: Code.FailedPrecondition,
  EMPTY_WINDOW: Code.FailedPrecondition,
  NO_CHAT_MODEL: Code.FailedPrecondition,
  BUDGET_SPENT: Code.ResourceExhausted,
  OVERLOADED: Code.ResourceExhausted,
  PRICE_UNKNOWN: Code.FailedPrecondition,
  MODEL_UNAVAILABLE: Code.Unavailable,
  MODEL_REFUSED: Code.Unavailable,
  WRONG_DIMENSION: Code.FailedPrecondition,
  STORE_UNUSABLE: Code.FailedPrecondition,
  STORE_UNAVAILABLE: Code.Unavailable,
  LEASE_LOST: Code.Aborted,
  NATS_UNAVAILABLE: Code.Unavailable,
  INDEX_UNAVAILABLE: Code.Unavailable,
  INDEX_LOST: Code.Unavailable,
  INDEX_BEHIND: Code.Unavailable,
  TRACING_FAILED: Code.Unavailable,
  SHUTTING_DOWN: Code.Unavailable,
} as const;

export type ErrorReason = keyof typeof CODE_BY_REASON;

/** An error whose message is safe for callers and logs: it contains no user text and no secrets. */
export class ServiceError extends Error {
  readonly reason: ErrorReason;
  readonly code: Code;

  /** `message` without the remedy. */
  readonly problem: string;
  /** What the operator should do. It is appended to `message`, and Diagnose returns it as a separate field. */
  readonly remedy: string | undefined;

  constructor(reason: ErrorReason, problem: string, options?: ErrorOptions & { remedy?: string }) {
    super(options?.remedy ? `${problem}: ${options.remedy}` : problem, options);
    this.problem = problem;
    this.remedy = options?.remedy;
    this.reason = reason;
    this.code = CODE_BY_REASON[reason];
  }
}

/** A remedy that Diagnose itself must not return. */
export const DOCTOR_REMEDY = 'run `memoryd doctor` for details';

export const hasErrorReason = (error: unknown, reason: ErrorReason): error is ServiceError =>
  error instanceof ServiceError && error.reason === reason;

/** True if a budget blocked a model call. Such an error does not indicate a model failure. */
export const isBudgetError = (error: unknown) => hasErrorReason(error, 'BUDGET_SPENT') || hasErrorReason(error, 'PRICE_UNKNOWN');

export const createInvalidFieldError = (field: string, problem: string) => new ServiceError('INVALID_FIELD', `${field} ${problem}`);

export const createSystemDisabledError = () =>
  new ServiceError('SYSTEM_DISABLED', 'memory is disabled', {
    remedy: 'set MEMORY_ENABLE_SYSTEM=true, or run `memoryd serve --enable`',
  });

export const createNoChatModelError = () =>
  new ServiceError('NO_CHAT_MODEL', 'no chat model is configured: define a model group and name it in MEMORY_CONSOLIDATION_MODEL_GROUP');

export const createShuttingDownError = () => new ServiceError('SHUTTING_DOWN', 'the service is shutting down; try again');

export const createWorkspaceDeletedError = () => new ServiceError('NOT_FOUND', 'the workspace no longer exists');

export const getErrorMessage = (error: unknown) => (error instanceof Error ? error.message : String(error));
