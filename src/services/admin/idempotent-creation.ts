// The id of a memory is derived from its idempotency key. The key is not stored, yet survives an export, and the memory's tombstone covers it.

import { createHash } from 'node:crypto';
import { ServiceError } from '../../core/api/errors.js';
import type { Scope } from '../../core/domain/scope.js';
import type { CreateMemoryRequest } from '../../gen/memory/v1/admin_pb.js';
import type { WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { findMemories, isWithheld, type StoredMemory } from '../../infra/store/queries/memories.js';
import { findTombstonesByKey } from '../../infra/store/queries/tombstones.js';
import type { MemoryRow } from '../../infra/store/schema.js';
import { isReadable } from './get-memory.js';

/** Returns a version 8 UUID. Stored memories depend on this derivation, so it must not change. */
export function deriveMemoryId({ workspace, privateChannel, channel, idempotencyKey }: CreateMemoryRequest, ownerId: string): string {
  const hex = createHash('sha256')
    .update([workspace, privateChannel || channel, ownerId, idempotencyKey].join('\0'))
    .digest('hex');
  return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-8${hex.slice(13, 16)}-8${hex.slice(17, 20)}-${hex.slice(20, 32)}`;
}

/** Returns the memory that an earlier request created with the id of `draft`. Throws if it was forgotten, or is another statement. */
export async function findCreatedMemory(
  db: WorkspaceDb,
  draft: Pick<MemoryRow, 'id' | 'text' | 'subjectId'>,
  readableScopes: Scope[] | undefined,
): Promise<StoredMemory | undefined> {
  const [memory] = await findMemories(db, [draft.id]);
  const isErased = memory ? isWithheld(memory) : (await findTombstonesByKey(db, [draft.id])).some(({ kind }) => kind === 'memory');
  if (isErased)
    throw new ServiceError('MEMORY_FORGOTTEN', 'idempotencyKey belongs to a memory that was erased', {
      remedy: 'use a new key to store it again',
    });
  if (!memory) return undefined;
  // The original text of a revised memory is unknown. Its new text is returned only to a caller that GetMemory would return it to.
  const isSameStatement = memory.text === draft.text || (memory.revision > 1 && isReadable(memory, readableScopes));
  if (isSameStatement && memory.subjectId === draft.subjectId) return memory;
  throw new ServiceError('IDEMPOTENCY_KEY_REUSED', 'idempotencyKey belongs to a memory with a different text or subjectId', {
    remedy: 'use a new key, or call UpdateMemory',
  });
}
