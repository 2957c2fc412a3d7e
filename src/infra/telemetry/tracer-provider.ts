// Configures the OpenTelemetry trace SDK from the standard OTEL_* environment variables. The SDK reads none of them itself, except that
// the exporters read their own endpoint, header, timeout, compression and TLS variables. Imported only when tracing is enabled.
import { context, DiagConsoleLogger, diag, propagation, type TextMapPropagator, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import {
  CompositePropagator,
  diagLogLevelFromString,
  getNumberFromEnv,
  getStringFromEnv,
  getStringListFromEnv,
  W3CBaggagePropagator,
  W3CTraceContextPropagator,
} from '@opentelemetry/core';
import { B3InjectEncoding, B3Propagator } from '@opentelemetry/propagator-b3';
import {
  defaultResource,
  detectResources,
  envDetector,
  hostDetector,
  osDetector,
  processDetector,
  type Resource,
  resourceFromAttributes,
  serviceInstanceIdDetector,
} from '@opentelemetry/resources';
import {
  AlwaysOffSampler,
  AlwaysOnSampler,
  BatchSpanProcessor,
  ConsoleSpanExporter,
  ParentBasedSampler,
  type Sampler,
  SimpleSpanProcessor,
  type SpanExporter,
  type SpanProcessor,
  TraceIdRatioBasedSampler,
  TracerProvider,
} from '@opentelemetry/sdk-trace';

type OtlpExporterLoader = () => Promise<{ OTLPTraceExporter: new () => SpanExporter }>;

const OTLP_EXPORTER_LOADERS = {
  'http/protobuf': () => import('@opentelemetry/exporter-trace-otlp-proto'),
  'http/json': () => import('@opentelemetry/exporter-trace-otlp-http'),
  grpc: () => import('@opentelemetry/exporter-trace-otlp-grpc'),
};

const SPAN_PROCESSOR_FACTORIES: Record<string, () => Promise<SpanProcessor>> = {
  otlp: async () => createBatchProcessor(await createOtlpExporter()),
  zipkin: async () => createBatchProcessor(new (await import('@opentelemetry/exporter-zipkin')).ZipkinExporter()),
  console: async () => new SimpleSpanProcessor({ exporter: new ConsoleSpanExporter() }),
};

const SAMPLER_FACTORIES: Record<string, () => Sampler> = {
  always_on: () => new AlwaysOnSampler(),
  always_off: () => new AlwaysOffSampler(),
  traceidratio: createRatioSampler,
  parentbased_always_on: () => new ParentBasedSampler({ root: new AlwaysOnSampler() }),
  parentbased_always_off: () => new ParentBasedSampler({ root: new AlwaysOffSampler() }),
  parentbased_traceidratio: () => new ParentBasedSampler({ root: createRatioSampler() }),
};

const PROPAGATORS: Record<string, TextMapPropagator> = {
  tracecontext: new W3CTraceContextPropagator(),
  baggage: new W3CBaggagePropagator(),
  b3: new B3Propagator(),
  b3multi: new B3Propagator({ injectEncoding: B3InjectEncoding.MULTI_HEADER }),
};

/** A later detector overrides an earlier one, so `env` (OTEL_RESOURCE_ATTRIBUTES and OTEL_SERVICE_NAME) is last. */
const RESOURCE_DETECTORS = {
  host: hostDetector,
  os: osDetector,
  serviceinstance: serviceInstanceIdDetector,
  process: processDetector,
  env: envDetector,
};

/**
 * Returns the entries of `choices` named by the comma-separated environment variable `variable`, or by `defaultNames` if it is unset.
 * `none` selects nothing. An unknown name is skipped with a warning.
 */
function selectFromEnv<Choice>(variable: string, choices: Record<string, Choice>, defaultNames: string[] = []): Choice[] {
  const names = getStringListFromEnv(variable) ?? defaultNames;
  if (names.includes('none')) return [];
  return [...new Set(names)].flatMap((name) => {
    if (Object.hasOwn(choices, name)) return [choices[name] as Choice];
    diag.warn(`${variable} value "${name}" is ignored: the supported values are ${Object.keys(choices).join(', ')}`);
    return [];
  });
}

function getPositiveNumberFromEnv(variable: string): number | undefined {
  const value = getNumberFromEnv(variable);
  if (value === undefined || value > 0) return value;
  diag.warn(`${variable} value ${value} is ignored: it must be greater than 0`);
  return undefined;
}

/** The SDK's option types do not accept an explicit `undefined`. */
const omitUndefined = <Key extends string>(options: Record<Key, number | undefined>) =>
  Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined)) as Partial<Record<Key, number>>;

async function createOtlpExporter(): Promise<SpanExporter> {
  const variable = getStringFromEnv('OTEL_EXPORTER_OTLP_TRACES_PROTOCOL')
    ? 'OTEL_EXPORTER_OTLP_TRACES_PROTOCOL'
    : 'OTEL_EXPORTER_OTLP_PROTOCOL';
  const [loadExporter = OTLP_EXPORTER_LOADERS['http/protobuf']] = selectFromEnv<OtlpExporterLoader>(variable, OTLP_EXPORTER_LOADERS);
  return new (await loadExporter()).OTLPTraceExporter();
}

function createBatchProcessor(exporter: SpanExporter): SpanProcessor {
  const options = omitUndefined({
    maxQueueSize: getPositiveNumberFromEnv('OTEL_BSP_MAX_QUEUE_SIZE'),
    maxExportBatchSize: getPositiveNumberFromEnv('OTEL_BSP_MAX_EXPORT_BATCH_SIZE'),
    scheduledDelayMillis: getPositiveNumberFromEnv('OTEL_BSP_SCHEDULE_DELAY'),
    exportTimeoutMillis: getPositiveNumberFromEnv('OTEL_BSP_EXPORT_TIMEOUT'),
  });
  return new BatchSpanProcessor({ exporter, ...options });
}

function createRatioSampler(): Sampler {
  const ratio = getNumberFromEnv('OTEL_TRACES_SAMPLER_ARG');
  if (ratio !== undefined && ratio >= 0 && ratio <= 1) return new TraceIdRatioBasedSampler(ratio);
  diag.warn('OTEL_TRACES_SAMPLER_ARG must be a number from 0 to 1: using 1');
  return new TraceIdRatioBasedSampler(1);
}

function createResource(): Resource {
  const variable = 'OTEL_NODE_RESOURCE_DETECTORS';
  const usesAllDetectors = getStringListFromEnv(variable)?.includes('all') ?? true;
  const detectors = usesAllDetectors ? Object.values(RESOURCE_DETECTORS) : selectFromEnv(variable, RESOURCE_DETECTORS);
  return defaultResource()
    .merge(resourceFromAttributes({ 'service.name': 'memoryd' }))
    .merge(detectResources({ detectors }));
}

const readSpanLimits = () =>
  omitUndefined({
    attributeCountLimit: getNumberFromEnv('OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT') ?? getNumberFromEnv('OTEL_ATTRIBUTE_COUNT_LIMIT'),
    attributeValueLengthLimit:
      getNumberFromEnv('OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT') ?? getNumberFromEnv('OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT'),
    // The limits on span events and on link attributes are omitted because memoryd records neither.
    linkCountLimit: getNumberFromEnv('OTEL_SPAN_LINK_COUNT_LIMIT'),
  });

/** Registers the global context manager, propagator and tracer provider. The caller shuts the returned provider down. */
export async function registerTracerProvider(): Promise<TracerProvider> {
  const logLevel = getStringFromEnv('OTEL_LOG_LEVEL');
  if (logLevel) diag.setLogger(new DiagConsoleLogger(), diagLogLevelFromString(logLevel));

  const processorFactories = selectFromEnv('OTEL_TRACES_EXPORTER', SPAN_PROCESSOR_FACTORIES, ['otlp']);
  const [createSampler] = selectFromEnv('OTEL_TRACES_SAMPLER', SAMPLER_FACTORIES);
  const provider = new TracerProvider({
    resource: createResource(),
    spanLimits: readSpanLimits(),
    spanProcessors: await Promise.all(processorFactories.map((createProcessor) => createProcessor())),
    ...(createSampler && { sampler: createSampler() }),
  });
  const propagators = selectFromEnv('OTEL_PROPAGATORS', PROPAGATORS, ['tracecontext', 'baggage']);
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  propagation.setGlobalPropagator(new CompositePropagator({ propagators }));
  if (processorFactories.length > 0) trace.setGlobalTracerProvider(provider);
  return provider;
}
