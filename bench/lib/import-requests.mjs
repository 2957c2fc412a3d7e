// Builds Import requests, the fastest way to populate a workspace with memories.
import { timestampFromDate } from '../../dist/client/connect.js';
import { MEMORY_KINDS } from '../../dist/core/domain/kinds.js';

const RECORDS_PER_REQUEST = 500;

export const toMemoryRecord = ({ channel, id, text, time }, i) => ({
  ...{ id, text, time, kind: MEMORY_KINDS[i % MEMORY_KINDS.length], origin: 'extracted', importance: 2 },
  links: [{ source: { channel, id }, cited: true, statementTime: time }],
});

/** Yields an Import stream. By default, `arrivalTime` is now and messages are marked as consolidated. */
export async function* generateImportRequests(workspace, messages, memories) {
  const now = timestampFromDate(new Date());
  const createRequest = (kind, values) => ({ workspace, records: values.map((value) => ({ record: { case: kind, value } })) });
  const records = {
    channel: [...new Set(messages.map(({ channel }) => channel))].map((channel) => ({ channel })),
    event: messages.map((message) => ({ role: 'user', arrivalTime: now, consolidated: true, ...message })),
    memory: memories.map((memory) => ({ arrivalTime: now, ...memory })),
  };
  yield createRequest('header', [{ version: 1, workspace, exportTime: now }]);
  for (const [kind, values] of Object.entries(records)) {
    for (let i = 0; i < values.length; i += RECORDS_PER_REQUEST) yield createRequest(kind, values.slice(i, i + RECORDS_PER_REQUEST));
  }
  yield createRequest('footer', [{ channels: records.channel.length, events: messages.length, memories: memories.length }]);
}
