import { filterCues } from '../../core/domain/cues.js';
import { createProcessingState } from '../../core/domain/event-state.js';
import { getFullText, type HiddenPassage, parseRedaction, redactPassages } from '../../core/domain/hidden-passages.js';
import { stripUnindexableText } from '../../core/text/encoded-payloads.js';
import { alignStatement, hasSeparatePassages } from '../../core/text/passage-alignment.js';
import type { Span } from '../../core/text/passages.js';
import { isBlank } from '../../core/text/strings.js';
import { analyzeQuery, extractDocumentTerms } from '../../core/text/tokenizer.js';
import { getSeqs, type WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { getEvents, type StoredEvent } from '../../infra/store/queries/events.js';
import { canLocatePassages, getMemories, updateMemories } from '../../infra/store/queries/memories.js';
import { listSourceLinksOfEvents } from '../../infra/store/queries/memory-sources.js';
import { listBaseSeqs, listMergesOfBases } from '../../infra/store/queries/merge-inputs.js';
import type { MemoryRow } from '../../infra/store/schema.js';
import { archiveMemories, replaceCues, reviseEvent } from '../revisions.js';
import { deleteUnreproducedMemories, discardPendingWork, listCitedEventSeqs, listLinkedMemories } from './cascade-delete.js';

export const listHideableSourceEvents = async (db: WorkspaceDb, memories: MemoryRow[]) =>
  (await getEvents(db, await listCitedEventSeqs(db, memories))).filter(({ hidden }) => hidden === '' || hidden === 'archived');

/** Returns the passages of `event` that `memories` were extracted from, or undefined if the whole event must be hidden. */
function findCitedPassages(event: StoredEvent, memories: MemoryRow[], otherMemories: MemoryRow[]): Span[] | undefined {
  const text = stripUnindexableText(getFullText(event));
  if (event.role === 'task' || !hasSeparatePassages(text, memories.length + otherMemories.length)) return undefined;
  const retainedText = otherMemories.flatMap(({ text, state }) => (state === 'current' ? text : [])).join('\n');
  const spans: Span[] = [];
  for (const memory of memories) {
    const alignedSpans = canLocatePassages(memory) ? alignStatement(text, memory.changeText || memory.text, retainedText) : undefined;
    if (!alignedSpans) return undefined;
    spans.push(...alignedSpans);
  }
  return spans;
}

/** Returns the memories that cite each of `events`, keyed by the event's `seq`. */
async function getCitingMemories(db: WorkspaceDb, events: StoredEvent[]): Promise<Map<number, MemoryRow[]>> {
  const citations = (await listSourceLinksOfEvents(db, getSeqs(events))).filter(({ cited }) => cited);
  const memoriesBySeq = new Map((await listLinkedMemories(db, getSeqs(events))).map((memory) => [memory.seq, memory]));
  const memoriesByEvent = new Map<number, MemoryRow[]>();
  for (const { eventSeq, memorySeq } of citations) {
    const memory = memoriesBySeq.get(memorySeq);
    if (memory) memoriesByEvent.getOrInsert(eventSeq, []).push(memory);
  }
  return memoriesByEvent;
}

/** Stores `passages` and `hidden` as the next revision of `event`. If it awaits extraction and has visible text, it still does. */
export async function setHiddenPassages(
  db: WorkspaceDb,
  event: StoredEvent,
  passages: HiddenPassage[],
  hidden = event.hidden,
): Promise<void> {
  const columns = redactPassages(getFullText(event), passages);
  const processingState = createProcessingState({ ...event, ...columns, hidden }, event.revision + 1);
  const isConsolidated = event.consolidatedRevision === event.revision;
  await reviseEvent(db, event, {
    ...columns,
    ...processingState,
    ...(isConsolidated && { consolidatedRevision: processingState.revision }),
  });
}

/** Hides what `memories` cite in `event`, in addition to `passages`. `otherMemories` also cite it, and stay. */
async function hideCitedText(
  db: WorkspaceDb,
  event: StoredEvent,
  { memories, otherMemories, passages }: { memories: MemoryRow[]; otherMemories: MemoryRow[]; passages: HiddenPassage[] },
  reason: 'archived' | 'forgotten',
): Promise<void> {
  const spans = findCitedPassages(event, memories, otherMemories);
  const allPassages = [...passages, ...(spans ?? []).map((span) => ({ ...span, forgotten: reason === 'forgotten' }))];
  const isPartial = spans && !isBlank(redactPassages(getFullText(event), allPassages).text);
  await (isPartial ? setHiddenPassages(db, event, allPassages) : setHiddenPassages(db, event, passages, reason));
}

const listMergedMemories = async (db: WorkspaceDb, bases: MemoryRow[]) =>
  getMemories(db, [...new Set((await listMergesOfBases(db, getSeqs(bases))).map(({ memorySeq }) => memorySeq))]);

/**
 * Removes the cues that have a term of one of `forgottenMemories`, unless the memory's own text has it too, from `otherMemories` and from
 * the merged memories that have inherited their cues.
 */
async function removeForgottenCues(db: WorkspaceDb, otherMemories: MemoryRow[], forgottenMemories: MemoryRow[]): Promise<void> {
  const forgottenTerms = new Set(forgottenMemories.flatMap(({ text }) => analyzeQuery(text).terms));
  const memories = [...otherMemories, ...(await listMergedMemories(db, otherMemories))];
  for (const memory of new Map(memories.map((row) => [row.seq, row])).values()) {
    if (!memory.cues) continue;
    const foreignTerms = forgottenTerms.difference(new Set(extractDocumentTerms(memory.text)));
    const isSafe = (cue: string) => !extractDocumentTerms(cue).some((term) => foreignTerms.has(term));
    await replaceCues(db, memory, filterCues(memory.cues, isSafe));
    if (memory.changeCues) await updateMemories(db, [memory.seq], { changeCues: filterCues(memory.changeCues, isSafe) });
  }
}

/**
 * Hides the text that `memories` cite from Recall and extraction, which would otherwise return the same facts again: the cited sentences of
 * a message with several facts, and otherwise the whole event. Returns the affected events.
 */
export async function hideSourceEvents(db: WorkspaceDb, memories: MemoryRow[], reason: 'archived' | 'forgotten'): Promise<StoredEvent[]> {
  const events = await listHideableSourceEvents(db, memories);
  const memorySeqs = new Set([...getSeqs(memories), ...(await listBaseSeqs(db, getSeqs(memories)))]);
  const promptMemories = (await discardPendingWork(db, getSeqs(events))).filter(({ seq }) => !memorySeqs.has(seq));
  // A provisional memory is a verbatim copy of its task result, so archive it too.
  await archiveMemories(
    db,
    promptMemories.filter(({ origin, state }) => origin === 'task' && state !== 'archived'),
    'consolidation',
  );
  if (reason === 'forgotten') await removeForgottenCues(db, promptMemories, memories);
  const memoriesByEvent = await getCitingMemories(db, events);
  for (const event of events) {
    const { target = [], other = [] } = Object.groupBy(memoriesByEvent.get(event.seq) ?? [], ({ seq }) =>
      memorySeqs.has(seq) ? 'target' : 'other',
    );
    await hideCitedText(db, event, { memories: target, otherMemories: other, passages: parseRedaction(event).passages }, reason);
  }
  await deleteUnreproducedMemories(db, getSeqs(events));
  return events;
}

/** Unhides the sources of a restored `memory`, except for the text that is cited by another memory that a person has archived. */
export async function unhideSourceEvents(db: WorkspaceDb, memory: MemoryRow): Promise<void> {
  const events = (await listHideableSourceEvents(db, [memory])).filter(
    (event) => event.hidden === 'archived' || parseRedaction(event).passages.some(({ forgotten }) => !forgotten),
  );
  const memoriesByEvent = await getCitingMemories(db, events);
  const citingMemories = [...memoriesByEvent.values()].flat();
  const archivedSeqs = getSeqs(
    [...citingMemories, ...(await listMergedMemories(db, citingMemories))].filter(
      ({ seq, archivedBy }) => archivedBy === 'person' && seq !== memory.seq,
    ),
  );
  const hiddenSeqs = new Set([...archivedSeqs, ...(await listBaseSeqs(db, archivedSeqs))]);
  for (const event of events) {
    const { archived = [], other = [] } = Object.groupBy(memoriesByEvent.get(event.seq) ?? [], ({ seq }) =>
      hiddenSeqs.has(seq) ? 'archived' : 'other',
    );
    const passages = parseRedaction(event).passages.filter(({ forgotten }) => forgotten);
    if (archived.length === 0) await setHiddenPassages(db, event, passages, '');
    else await hideCitedText(db, { ...event, hidden: '' }, { memories: archived, otherMemories: other, passages }, 'archived');
  }
}
