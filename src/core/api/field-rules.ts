// The bounds of every request field. The table's type is derived from the generated services, so a new request
// message or field does not compile until it has a rule here.
import type { Message, MessageShape } from '@bufbuild/protobuf';
import type { Timestamp } from '@bufbuild/protobuf/wkt';
import type { MemoryAdminService } from '../../gen/memory/v1/admin_pb.js';
import type { MemoryService } from '../../gen/memory/v1/memory_pb.js';
import { MAX_SUMMARY_LINES } from '../domain/summary.js';
import { LIMITS } from './limits.js';

export interface StringRule {
  type: 'string';
  /** In code points. */
  maxLength: number;
  /** Free text may contain NUL and lone surrogates, which are replaced, and its secrets are masked. Names and ids may not. */
  isFreeText: boolean;
  isRequired?: true;
}

/** The minimum is always 0. */
export interface NumberRule {
  type: 'number';
  max?: number;
}

export interface EnumRule {
  type: 'enum';
  allowsUnspecified: boolean;
}

export interface TimeRule {
  type: 'time';
  /** The time of an event may be at most a year in the future. Other times may be up to the year 9999. */
  isEventTime: boolean;
  isRequired?: true;
}

/** A nested message. Its fields have their own entry in the table. */
export interface MessageRule {
  type: 'message';
  isRequired?: true;
}

export type ValueRule = StringRule | NumberRule | EnumRule | TimeRule | MessageRule;

/** A repeated field or, with `key`, a map field. Boolean values need no rule. */
export interface CollectionRule<Value = ValueRule | undefined> {
  type: 'collection';
  maxEntries: number;
  key?: StringRule | NumberRule;
  /** For a map of strings, the limit of all keys and values together, in code points. */
  maxTotalLength?: number;
  value: Value;
}

export type FieldRule = ValueRule | CollectionRule;

/** The fields of `M` as a union of `{ case: name, value }`, including the members of each oneof. */
type Field<M> = {
  [Name in keyof M]-?: M[Name] extends { case: string | undefined }
    ? Extract<M[Name], { case: string }>
    : { case: Name; value: NonNullable<M[Name]> };
}[Exclude<keyof M, `$${string}`>];

type RuleFor<Value> = [Value] extends [string]
  ? StringRule
  : [Value] extends [number | bigint]
    ? NumberRule | EnumRule
    : [Value] extends [boolean]
      ? undefined
      : [Value] extends [Timestamp]
        ? TimeRule
        : [Value] extends [Message]
          ? MessageRule
          : [Value] extends [(infer Entry)[]]
            ? CollectionRule<RuleFor<Entry>>
            : CollectionRule<RuleFor<Value[keyof Value]>> & { key: StringRule | NumberRule };

type RulesFor<Fields> = {
  [F in Fields as F extends { case: infer Name extends string; value: infer Value }
    ? [Value] extends [boolean]
      ? never
      : Name
    : never]: F extends {
    value: infer Value;
  }
    ? RuleFor<Value>
    : never;
};

/** The messages in `Value`, at any depth. */
type NestedMessage<Value> = Value extends Timestamp
  ? never
  : Value extends Message
    ? Value | NestedMessage<Value[Exclude<keyof Value, `$${string}`>]>
    : Value extends (infer Entry)[]
      ? NestedMessage<Entry>
      : Value extends object
        ? NestedMessage<Value[keyof Value]>
        : never;

type Methods = (typeof MemoryService)['method'] & (typeof MemoryAdminService)['method'];
type RequestMessage = NestedMessage<MessageShape<Methods[keyof Methods]['input']>>;

const markRequired = <Rule extends StringRule | TimeRule | MessageRule>(rule: Rule) => ({ ...rule, isRequired: true as const });
const createNumberRule = (max: number): NumberRule => ({ type: 'number', max });
const createListRule = <Value>(value: Value, maxEntries = 1000): CollectionRule<Value> => ({ type: 'collection', maxEntries, value });

const NAME: StringRule = { type: 'string', maxLength: LIMITS.name, isFreeText: false };
const TEXT: StringRule = { type: 'string', maxLength: LIMITS.text, isFreeText: true };
const OPTIONAL_WORKSPACE: StringRule = { ...NAME, maxLength: LIMITS.workspace };
const WORKSPACE = markRequired(OPTIONAL_WORKSPACE);
const NON_NEGATIVE: NumberRule = { type: 'number' };
const ENUM: EnumRule = { type: 'enum', allowsUnspecified: true };
const KIND: EnumRule = { type: 'enum', allowsUnspecified: false };
const TIME: TimeRule = { type: 'time', isEventTime: false };
const EVENT_TIME: TimeRule = { type: 'time', isEventTime: true };
const MESSAGE: MessageRule = { type: 'message' };

const OWNER_ID: StringRule = { ...NAME, maxLength: LIMITS.ownerId };
const KEY = markRequired({ ...NAME, maxLength: LIMITS.tag });
const TAGS = createListRule(KEY, LIMITS.tags);
const METADATA = { ...createListRule({ ...NAME, maxLength: 2000 }, 32), key: KEY, maxTotalLength: 8000 };

const FILTER_FIELDS = { ownerId: OWNER_ID, tags: TAGS };
const ATTRIBUTE_FIELDS = { ...FILTER_FIELDS, metadata: METADATA };
const PAGE_FIELDS = { pageSize: NON_NEGATIVE, pageToken: NAME };
const EXPORTED_SETTING_FIELDS = {
  timeZone: NAME,
  consolidationMsgThreshold: createNumberRule(1_000_000),
  consolidationTimeThresholdHours: createNumberRule(8760),
  instructions: TEXT,
};

export const FIELD_RULES: { [M in RequestMessage as M['$typeName']]: RulesFor<Field<M>> } = {
  'memory.v1.Source': { channel: NAME, id: markRequired(NAME) },

  'memory.v1.IngestRequest': { workspace: WORKSPACE, events: createListRule(MESSAGE, LIMITS.events) },
  'memory.v1.Event': { message: MESSAGE, taskResult: MESSAGE, deletion: MESSAGE },
  'memory.v1.Message': {
    channel: NAME,
    channelName: NAME,
    id: NAME,
    author: NAME,
    authorId: NAME,
    role: ENUM,
    text: TEXT,
    time: EVENT_TIME,
    editTime: EVENT_TIME,
    thread: NAME,
    ...ATTRIBUTE_FIELDS,
  },
  'memory.v1.TaskResult': { channel: NAME, id: NAME, task: TEXT, conclusion: TEXT, time: EVENT_TIME, ...ATTRIBUTE_FIELDS },
  'memory.v1.RecallRequest': {
    workspace: WORKSPACE,
    query: TEXT,
    channel: NAME,
    authorId: NAME,
    recent: createListRule(TEXT, 100),
    exclude: createListRule(MESSAGE),
    limit: createNumberRule(100),
    maxLength: createNumberRule(LIMITS.text),
    minSimilarity: createNumberRule(1),
    kinds: createListRule(KIND),
    startTime: TIME,
    endTime: TIME,
    now: TIME,
    asOf: TIME,
    minConfidence: ENUM,
    ...FILTER_FIELDS,
    channels: createListRule(NAME, 100),
  },
  'memory.v1.GetSummaryRequest': {
    workspace: WORKSPACE,
    memberId: NAME,
    channel: NAME,
    maxLength: createNumberRule(LIMITS.text),
    ...FILTER_FIELDS,
  },
  'memory.v1.ConsolidateRequest': { workspace: WORKSPACE },
  'memory.v1.RebuildRequest': { workspace: WORKSPACE, lookbackDays: createNumberRule(36_500), mode: ENUM },
  'memory.v1.WatchRebuildRequest': { workspace: WORKSPACE, jobId: NAME },
  'memory.v1.CancelRebuildRequest': { workspace: WORKSPACE, jobId: NAME },
  'memory.v1.PruneRequest': { workspace: WORKSPACE, now: TIME },
  'memory.v1.ForgetRequest': {
    workspace: WORKSPACE,
    sources: createListRule(MESSAGE),
    memoryIds: createListRule(NAME),
    authorId: NAME,
    channel: NAME,
    fromChannel: NAME,
    ownerId: OWNER_ID,
    fromOwnerId: OWNER_ID,
  },

  'memory.v1.GetWorkspaceRequest': { workspace: WORKSPACE },
  'memory.v1.ListWorkspacesRequest': PAGE_FIELDS,
  'memory.v1.UpdateWorkspaceRequest': {
    workspace: WORKSPACE,
    ...EXPORTED_SETTING_FIELDS,
    dailyTokenBudget: createNumberRule(1e15),
    dailyCostBudget: createNumberRule(1_000_000),
  },
  'memory.v1.DeleteWorkspaceRequest': { workspace: WORKSPACE },
  'memory.v1.ListRebuildsRequest': PAGE_FIELDS,
  'memory.v1.ListMessagesRequest': {
    workspace: WORKSPACE,
    ...PAGE_FIELDS,
    channel: NAME,
    authorId: NAME,
    query: TEXT,
    around: MESSAGE,
    startTime: TIME,
    endTime: TIME,
    ...FILTER_FIELDS,
  },
  'memory.v1.ListChannelsRequest': { workspace: WORKSPACE, ...PAGE_FIELDS, ownerId: OWNER_ID },
  // The page token contains an author id in base64, at up to 4 bytes per character.
  'memory.v1.ListMembersRequest': { workspace: WORKSPACE, ...PAGE_FIELDS, pageToken: { ...NAME, maxLength: 6 * LIMITS.name } },
  'memory.v1.ListMemoriesRequest': {
    workspace: WORKSPACE,
    ...PAGE_FIELDS,
    kinds: createListRule(KIND),
    state: ENUM,
    query: TEXT,
    subjectId: NAME,
    ...FILTER_FIELDS,
  },
  'memory.v1.GetMemoryRequest': { workspace: WORKSPACE, id: markRequired(NAME), ownerId: OWNER_ID },
  'memory.v1.CreateMemoryRequest': {
    workspace: WORKSPACE,
    text: TEXT,
    kind: KIND,
    privateChannel: NAME,
    subjectId: NAME,
    channel: NAME,
    time: EVENT_TIME,
    idempotencyKey: NAME,
    ...ATTRIBUTE_FIELDS,
  },
  'memory.v1.UpdateMemoryRequest': { workspace: WORKSPACE, id: markRequired(NAME), text: TEXT, kind: KIND, etag: NAME, ownerId: OWNER_ID },
  'memory.v1.ListFailuresRequest': { workspace: WORKSPACE, ...PAGE_FIELDS },
  'memory.v1.RetryFailuresRequest': { workspace: WORKSPACE, ids: createListRule(NAME) },
  'memory.v1.GetUsageRequest': {
    workspace: OPTIONAL_WORKSPACE,
    startDay: NAME,
    endDay: NAME,
    groupBy: createListRule(ENUM),
    ...PAGE_FIELDS,
  },
  'memory.v1.GetCallerRequest': {},
  'memory.v1.DiagnoseRequest': {},

  'memory.v1.ExportRequest': { workspace: WORKSPACE, authorId: NAME, ownerId: OWNER_ID },
  'memory.v1.ImportRequest': { workspace: WORKSPACE, records: createListRule(MESSAGE) },
  'memory.v1.ExportRecord': {
    header: MESSAGE,
    settings: MESSAGE,
    tombstone: MESSAGE,
    channel: MESSAGE,
    event: MESSAGE,
    memory: MESSAGE,
    replacement: MESSAGE,
    summary: MESSAGE,
    footer: MESSAGE,
  },
  'memory.v1.ExportHeader': { version: NON_NEGATIVE, workspace: WORKSPACE, exportTime: markRequired(TIME) },
  'memory.v1.ExportedSettings': EXPORTED_SETTING_FIELDS,
  'memory.v1.ExportedTombstone': { kind: NAME, key: markRequired(NAME), channel: NAME, forgetTime: markRequired(TIME) },
  'memory.v1.ExportedChannel': { channel: NAME, name: NAME, ownerId: OWNER_ID },
  'memory.v1.ExportedUse': { days: NON_NEGATIVE, lastTime: markRequired(TIME) },
  'memory.v1.ExportedEvent': {
    channel: NAME,
    id: markRequired(NAME),
    role: NAME,
    author: NAME,
    authorId: NAME,
    thread: NAME,
    text: TEXT,
    task: TEXT,
    time: markRequired(EVENT_TIME),
    editTime: EVENT_TIME,
    arrivalTime: markRequired(TIME),
    parkedTime: TIME,
    parkedReason: TEXT,
    hidden: NAME,
    hiddenPassages: createListRule(MESSAGE, 100_000),
    use: MESSAGE,
    ...ATTRIBUTE_FIELDS,
  },
  'memory.v1.ExportedLink': { source: markRequired(MESSAGE), statementTime: markRequired(TIME), editTime: EVENT_TIME },
  'memory.v1.ExportedMemory': {
    id: markRequired(NAME),
    kind: NAME,
    text: TEXT,
    origin: NAME,
    archivedBy: NAME,
    privateChannel: NAME,
    subjectId: NAME,
    importance: NON_NEGATIVE,
    time: markRequired(EVENT_TIME),
    arrivalTime: markRequired(TIME),
    curationTime: TIME,
    use: MESSAGE,
    links: createListRule(MESSAGE, 100_000),
    prompt: NON_NEGATIVE,
    creationChannel: NAME,
    promptEvents: createListRule(MESSAGE, 1000),
    cues: createListRule(TEXT),
    aliases: createListRule(TEXT),
    changeText: TEXT,
    changeCues: TEXT,
    baseIds: createListRule(NAME, 100_000),
    mergeInputIds: createListRule(NAME, 100_000),
    ...ATTRIBUTE_FIELDS,
  },
  'memory.v1.ExportedPassage': { start: NON_NEGATIVE, end: NON_NEGATIVE },
  'memory.v1.ExportedPromptEvent': { source: markRequired(MESSAGE), editTime: EVENT_TIME },
  'memory.v1.ExportedReplacement': { id: markRequired(NAME), successorId: markRequired(NAME) },
  'memory.v1.ExportedSummary': {
    memberId: NAME,
    lines: createListRule(MESSAGE, MAX_SUMMARY_LINES),
    inputIds: createListRule(NAME, 10_000),
    inputFingerprint: NAME,
    fingerprint: NAME,
  },
  'memory.v1.SummaryLine': { text: TEXT, memoryIds: createListRule(NAME, 10_000), topic: NAME },
  'memory.v1.ExportFooter': {
    tombstones: NON_NEGATIVE,
    channels: NON_NEGATIVE,
    events: NON_NEGATIVE,
    memories: NON_NEGATIVE,
    replacements: NON_NEGATIVE,
    summaries: NON_NEGATIVE,
  },
};

/** Returns undefined for a boolean field, and for a field of a message that no request contains. */
export const findFieldRule = (typeName: string, localName: string) =>
  (FIELD_RULES as Record<string, Record<string, FieldRule>>)[typeName]?.[localName];

/** Whether the field, or each value of a list or map field, is free text. */
export function isFreeTextField(typeName: string, localName: string): boolean {
  const rule = findFieldRule(typeName, localName);
  const valueRule = rule?.type === 'collection' ? rule.value : rule;
  return valueRule?.type === 'string' && valueRule.isFreeText;
}
