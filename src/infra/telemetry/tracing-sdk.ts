import { format } from 'node:util';
import { DiagLogLevel, diag } from '@opentelemetry/api';
import { ServiceError } from '../../core/api/errors.js';
import { SECOND, withTimeout } from '../../core/util/time.js';
import { createThrottledErrorLogger, type Logger } from './logger.js';

/** Limits the final flush, so that an unreachable collector does not delay process exit. */
const SHUTDOWN_TIMEOUT_MS = 3 * SECOND;

/** Tracing is opt-in: without an endpoint, the OTLP exporter would default to localhost. */
const isTracingConfigured = (env: NodeJS.ProcessEnv) =>
  [env.OTEL_EXPORTER_OTLP_ENDPOINT, env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT, env.OTEL_TRACES_EXPORTER].some((value) => value?.trim()) &&
  env.OTEL_TRACES_EXPORTER !== 'none' &&
  env.OTEL_SDK_DISABLED?.trim().toLowerCase() !== 'true';

/** Starts tracing if the standard OTEL_* variables configure it. Returns a function that flushes pending spans and stops tracing. */
export async function startTracing(log: Logger): Promise<() => Promise<unknown>> {
  if (!isTracingConfigured(process.env)) return async () => {};
  const logError = createThrottledErrorLogger(log);
  const warn = (...args: unknown[]) => logError(new ServiceError('TRACING_FAILED', `tracing: ${summarizeDiagnostic(format(...args))}`));
  const ignore = () => {};
  diag.setLogger({ error: warn, warn, info: ignore, debug: ignore, verbose: ignore }, DiagLogLevel.WARN);

  const { registerTracerProvider } = await import('./tracer-provider.js');
  const provider = await registerTracerProvider();
  return () => withTimeout(SHUTDOWN_TIMEOUT_MS, provider.shutdown().catch(warn));
}

/** Extracts the error message from an SDK diagnostic. A failed export is reported as JSON that starts with the stack trace. */
const summarizeDiagnostic = (diagnostic: string) => diagnostic.replace(/^\{"stack":"/, '').split(/\\?n {4}at |\n/)[0];
