import type { Memory, StoredMessage } from '../../client/messages.js';

/** An item that a user expected from a Recall. */
export type ExpectedItem = Memory | StoredMessage;

export const isMemory = (item: ExpectedItem): item is Memory => item.$typeName === 'memory.v1.Memory';
export const getItemKey = (item: ExpectedItem) => (isMemory(item) ? item.id : JSON.stringify([item.source?.channel, item.source?.id]));
