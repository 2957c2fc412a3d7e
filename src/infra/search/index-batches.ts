// Limits on the amount of work in one indexing step.
import { parseDocumentId, splitIntoDocuments } from '../../core/domain/document-id.js';
import { groupBySize } from '../../core/util/batching.js';
import type { Embedder } from '../models/embedding/embedder.js';
import { getSeqs, type WorkspaceDb } from '../store/dialects/sql-helpers.js';
import type { IndexableItem } from '../store/queries/index-state.js';
import { getVectors, type Vectors } from '../store/queries/vectors.js';
import type { RecentTextRegistry } from './recent-texts.js';

const MAX_BATCH_CHARACTERS = 100_000;
/** A UTF-16 code unit takes at most 3 bytes in UTF-8, so text above this size always exceeds `MAX_BATCH_CHARACTERS`. */
export const MAX_BATCH_BYTES = 3 * MAX_BATCH_CHARACTERS;
const ITEMS_PER_CALL = 100;
/** A step starts no further embedding call after this time, because newly ingested messages wait for the step to end. */
const EMBEDDING_TIME_BUDGET_MS = 100;

export function limitBatchSize(items: IndexableItem[]): IndexableItem[] {
  let characterCount = 0;
  return items.filter(({ text }, i) => {
    characterCount += text.length;
    return characterCount <= MAX_BATCH_CHARACTERS || i === 0;
  });
}

/**
 * Gets the vectors for a prefix of `pendingItems`. Returns that prefix as `items`, the vectors already in the store as `storedVectors`,
 * and the others as `newVectors`. A text that is in `recentTexts` is not embedded again.
 */
export async function embedBatch(
  db: WorkspaceDb,
  { embedder, recentTexts }: { embedder: Embedder; recentTexts: RecentTextRegistry },
  pendingItems: IndexableItem[],
  signal: AbortSignal,
) {
  const batch = { items: [] as IndexableItem[], storedVectors: new Map() as Vectors, newVectors: new Map() as Vectors };

  async function embedItems(items: IndexableItem[]): Promise<void> {
    const documents = items
      .filter(({ faded }) => !faded)
      .flatMap((item) => splitIntoDocuments(item).map((document) => ({ ...document, scope: item.scope })))
      .map((document) => ({ ...document, duplicateId: recentTexts.findDocumentId(db.workspaceId, document) }));
    const duplicateSeqs = documents.flatMap(({ duplicateId }) => (duplicateId ? parseDocumentId(duplicateId).seq : []));
    const storedVectors = await getVectors(db, embedder.key, [...getSeqs(items), ...duplicateSeqs]);
    const findDuplicateVector = ({ duplicateId = '' }) => storedVectors.get(duplicateId) ?? batch.newVectors.get(duplicateId);
    const missingDocuments = documents.filter(({ id }) => !storedVectors.has(id));
    const documentsToEmbed = missingDocuments.filter((document) => !findDuplicateVector(document));
    const embeddings = await embedder.embedDocuments(
      documentsToEmbed.map(({ text }) => text),
      { workspaceId: db.workspaceId, purpose: 'index', signal },
    );
    const embeddingsById = new Map(documentsToEmbed.map(({ id }, i) => [id, embeddings[i]]));
    batch.items.push(...items);
    for (const [id, vector] of storedVectors) batch.storedVectors.set(id, vector);
    for (const document of missingDocuments) {
      const vector = embeddingsById.get(document.id) ?? findDuplicateVector(document);
      if (!vector) continue;
      batch.newVectors.set(document.id, vector);
      recentTexts.addDocument(db.workspaceId, document);
    }
  }

  // Stored vectors need the calibration too.
  if (pendingItems.length > 0) await embedder.ensureLoaded();
  const limitedItems = limitBatchSize(pendingItems);
  const startedAt = performance.now();
  try {
    while (batch.items.length < limitedItems.length && performance.now() - startedAt < EMBEDDING_TIME_BUDGET_MS) {
      const itemCount = Math.min(ITEMS_PER_CALL, embedder.maxBatchSize);
      const nextItems = limitedItems.slice(batch.items.length, batch.items.length + itemCount);
      const [callItems = []] = groupBySize(nextItems, ({ text }) => Buffer.byteLength(text), embedder.preferredCallBytes);
      await embedItems(callItems);
    }
  } catch (error) {
    // Keep the embeddings that were already paid for. If the error persists, the next step fails on its first call.
    if (batch.items.length === 0) throw error;
  }
  return batch;
}
