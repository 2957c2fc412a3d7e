import { timestampMs } from '@bufbuild/protobuf/wkt';
import type { Event } from '../../client/messages.js';
import { HOUR } from '../../core/util/time.js';
import { EventReader } from '../importers/event-parser.js';
import { readJsonLines } from '../importers/json-lines.js';
import { getDatasetName, MESSAGES_FILE, readDatasetRows, toDatasetInput } from './datasets.js';
import { type Label, labelSchema } from './labels.js';

export const LABELS_FILE = 'labels.jsonl';
/** Equal to the default consolidation time threshold, but constant, so that scores do not depend on settings. */
const SESSION_GAP_MS = 2 * HOUR;

export interface LabeledConversation {
  /** The name of the dataset. */
  set: string;
  workspace: string;
  /** Events split at gaps longer than SESSION_GAP_MS. Each session is consolidated before the next is ingested. */
  sessions: Event[][];
  /** The author names and text of all events, concatenated. */
  text: string;
  labels: Label[];
}

/** An event with no `time` sorts last, because the service assigns it the ingestion time. */
const getEventTime = ({ event: { value } }: Event) =>
  value && 'time' in value && value.time ? timestampMs(value.time) : Number.MAX_SAFE_INTEGER;

function getEventText({ event }: Event): string {
  if (event.case === 'taskResult') return `${event.value.task} ${event.value.conclusion}`;
  return event.case === 'message' ? `${event.value.author} ${event.value.text}` : '';
}

function splitIntoSessions(events: Event[]): Event[][] {
  const sessions: Event[][] = [];
  let previousTime = -Infinity;
  for (const event of events.toSorted((a, b) => getEventTime(a) - getEventTime(b))) {
    if (getEventTime(event) - previousTime > SESSION_GAP_MS) sessions.push([]);
    sessions.at(-1)?.push(event);
    previousTime = getEventTime(event);
  }
  return sessions;
}

/** Reads a dataset directory. Each workspace in it is one conversation. */
export async function readConversations(directory: string): Promise<LabeledConversation[]> {
  const workspaceEvents = await Array.fromAsync(readJsonLines(toDatasetInput(directory, MESSAGES_FILE), new EventReader().read));
  const labels = await readDatasetRows(directory, LABELS_FILE, labelSchema);
  const eventsByWorkspace = Map.groupBy(workspaceEvents, ({ workspace }) => workspace);
  if (labels.length === 0) throw new Error(`${toDatasetInput(directory, LABELS_FILE).name} contains no labels`);
  for (const label of labels) {
    const eventIds = eventsByWorkspace.get(label.workspace)?.map(({ event }) => event.event.value?.id);
    if (!eventIds) throw new Error(`${directory} has labels for the workspace "${label.workspace}", but no messages`);
    const invalidId = label.type === 'chatter' && label.messages.find((id) => eventIds.filter((other) => other === id).length !== 1);
    if (invalidId)
      throw new Error(`${directory} labels "${invalidId}" as chatter, which must be the id of one message in "${label.workspace}"`);
  }
  return Array.from(eventsByWorkspace, ([workspace, conversationEvents]) => {
    const events = conversationEvents.map(({ event }) => event);
    const workspaceLabels = labels.filter((label) => label.workspace === workspace);
    if (workspaceLabels.length === 0) throw new Error(`${directory} has messages for the workspace "${workspace}", but no labels`);
    return {
      set: getDatasetName(directory),
      workspace,
      sessions: splitIntoSessions(events),
      text: events.map(getEventText).join('\n'),
      labels: workspaceLabels,
    };
  });
}
