import { randomUUID } from 'node:crypto';
import { expect } from 'vitest';
import { Confidence, timestampFromDate } from '../../src/client/connect.js';

export const toTimestamp = (time) => timestampFromDate(new Date(time));

/** Serializes a response so that it can be searched for text. */
export const toJsonText = (response) => JSON.stringify(response, (_, value) => (typeof value === 'bigint' ? `${value}` : value));

const convertTimeFields = (fields) =>
  Object.fromEntries(Object.entries(fields).map(([name, value]) => [name, /time$|^asOf$|^now$/i.test(name) ? toTimestamp(value) : value]));

/** Time values in `fields` can be date strings or epoch milliseconds. */
export const createMessage = (text, fields = {}) => ({
  event: { case: 'message', value: { channel: 'general', author: 'Mina', text, ...convertTimeFields(fields) } },
});
export const createTaskResult = (conclusion, fields = {}) => ({
  event: { case: 'taskResult', value: { channel: 'general', conclusion, ...convertTimeFields(fields) } },
});
export const createDeletion = (id, channel = 'general') => ({ event: { case: 'deletion', value: { channel, id } } });

/** Returns the service's RPCs bound to `workspace`. */
export function createWorkspaceClient(service, workspace = randomUUID()) {
  const getStatus = async () => (await service.admin.getWorkspace({ workspace })).workspace;
  const waitUntilIndexed = () => expect.poll(async () => (await getStatus()).unindexed).toBe(0);
  const recall = (query, fields = {}) => service.memory.recall({ workspace, query, channel: 'elsewhere', ...convertTimeFields(fields) });
  return {
    name: workspace,
    getStatus,
    waitUntilIndexed,
    recall,
    getSummary: (fields = {}) => service.memory.getSummary({ workspace, ...fields }),
    recallTexts: async (query, fields) => (await recall(query, fields)).items.map(({ text }) => text),
    /** Asserts that `query` has no match of high confidence, and that no result of low confidence contains one of its words. */
    async expectNotRecalled(query, fields = {}) {
      const { context, items } = await recall(query, { ...fields, peek: true });
      const wordPattern = new RegExp(query.split(' ').map(RegExp.escape).join('|'), 'i');
      expect([context, ...items.map(({ text }) => text)].join('\n')).not.toMatch(wordPattern);
      expect((await recall(query, { ...fields, minConfidence: Confidence.HIGH })).items).toEqual([]);
    },
    ingest: (...events) => service.memory.ingest({ workspace, events }),
    /** Ingests `events` in batches of 1,000, and waits until all are indexed. */
    async ingestAndIndex(events) {
      for (let i = 0; i < events.length; i += 1000) await service.memory.ingest({ workspace, events: events.slice(i, i + 1000) });
      await waitUntilIndexed();
    },
    async consolidate(fields = { allHistory: true }) {
      return service.memory.consolidate({ workspace, ...fields });
    },
    listMemories: async (fields = {}) => (await service.admin.listMemories({ workspace, pageSize: 1000, ...fields })).memories,
  };
}
