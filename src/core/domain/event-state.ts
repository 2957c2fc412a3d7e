import { crc32 } from 'node:zlib';
import { stripContextBlocks } from '../text/context-tags.js';
import { isBlank } from '../text/strings.js';
import { createRevisionState } from './revision.js';

/** Why an event is excluded from Recall and extraction: a memory that cites it was archived or forgotten, or its text has expired. */
export type HiddenReason = '' | 'archived' | 'forgotten' | 'expired';

type EventText = { role: string; text: string; hidden: HiddenReason };

export const isExtractable = ({ role, text, hidden }: EventText): boolean =>
  !hidden && role !== 'system' && role !== 'tool' && !isBlank(stripContextBlocks(text));

/** Returns the processing columns of an event's new revision. A stage that does not apply to it is marked as complete. */
export function createProcessingState(event: EventText, revision: number) {
  const needsExtraction = isExtractable(event);
  return {
    ...createRevisionState(revision, needsExtraction && event.role !== 'task'),
    hidden: event.hidden,
    faded: 0,
    consolidatedRevision: needsExtraction ? 0 : revision,
    parkedAt: null,
    parkedReason: '',
  } as const;
}

/** Tells an edit from a repeat of an expired text. It has only 16 bits, so that it reveals nothing useful about that text. */
export const computeTextChecksum = (text: string): number => crc32(text) & 0xffff;
