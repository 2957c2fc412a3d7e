// Types and helpers shared by all importers.
import { create, type MessageInitShape } from '@bufbuild/protobuf';
import type { z } from 'zod';
import { type CreateMemoryRequest, EventSchema, MessageSchema } from '../../client/messages.js';
import { getErrorMessage } from '../../core/api/errors.js';
import { validateMessage } from '../../core/api/validation.js';
import { isBlank } from '../../core/text/strings.js';
import type { WorkspaceEvent } from './event-parser.js';

export type DateOrder = 'dmy' | 'mdy' | 'ymd';

export interface ImportOptions {
  workspace?: string;
  ownerId?: string;
  tags?: string[];
  private?: boolean;
  privateChannel?: string[];
  public?: boolean;
  channel?: string;
  column?: string[];
  encoding?: string;
  timeZone?: string;
  dateOrder?: DateOrder;
}

export interface SkipSummary {
  reason: string;
  count: number;
  /** Location of the first skipped message, such as "chat.csv line 7". `ingest --json` prints it under this key. */
  first: string;
}

/** Skipped messages and notices collected during one pass over the input. */
export class ImportDiagnostics {
  readonly skipsByReason = new Map<string, SkipSummary>();
  /** Messages for the user, printed once before the upload. */
  readonly notices = new Set<string>();
  /** The `--private-channel` values that matched a channel. */
  readonly matchedPrivateChannels = new Set<string>();

  recordSkip(reason: string, location: string, count = 1): void {
    this.skipsByReason.getOrInsert(reason, { reason, count: 0, first: location }).count += count;
  }
}

export interface WorkspaceMemory {
  workspace: string;
  request: CreateMemoryRequest;
  /** The position in the input, such as "mem0.json memory 7". */
  location: string;
}

/** Each call reads the input from the start. */
export type Importer = (diagnostics: ImportDiagnostics) => AsyncIterable<WorkspaceEvent | WorkspaceMemory>;

export function requireWorkspaceOption({ workspace }: ImportOptions, inputName: string): string {
  if (!workspace) throw new Error(`${inputName} does not specify a workspace: pass --workspace`);
  return workspace;
}

export function createMessageEvent(workspace: string, fields: MessageInitShape<typeof MessageSchema>): WorkspaceEvent {
  const value = create(MessageSchema, fields);
  validateMessage(MessageSchema, value, Date.now());
  return { workspace, event: create(EventSchema, { event: { case: 'message', value } }) };
}

/** Runs `callback` and prefixes the message of any error with `location`. */
export function withErrorLocation<T>(location: string, callback: () => T): T {
  try {
    return callback();
  } catch (error) {
    throw new Error(`${location}: ${getErrorMessage(error)}`);
  }
}

export function parseWithSchema<T>(schema: z.ZodType<T>, value: unknown): T {
  const { data, error } = schema.safeParse(value);
  if (!error) return data;
  const [issue] = error.issues;
  throw new Error([issue?.path.join('.'), issue?.message].filter(Boolean).join(': '));
}

export const formatResumeNotice = (sentCount: number, totalCount: number) =>
  `Stored ${sentCount} of ${totalCount}. Run the command again to store the rest; nothing is stored twice.`;

export const NO_TEXT_SKIP_REASON = 'no text';

export const joinLines = (parts: (string | null | undefined | false)[]) => parts.filter((part) => part && !isBlank(part)).join('\n');

/** Formats text as a block quote, so that quoted text is not attributed to the message's author. */
export const toBlockQuote = (text: string) => text.replace(/^(?=.)/gm, '> ');

export const formatAttachment = (fileName: string) => `[file: ${fileName}]`;
