import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';

const MAX_ENTRY_COUNT = 10_000;

interface ScopedText {
  scope: number;
  text: string;
}

const computeKey = (workspaceId: number, { scope, text }: ScopedText) => hash('sha256', `${workspaceId} ${scope} ${text}`, 'base64');

/**
 * Maps recently embedded texts to their document ids, within one scope of one workspace. It holds no text and no vector: the caller reads
 * the vector from the store, so none is found after its document is erased. An id is never reused for another text.
 */
export class RecentTextRegistry {
  readonly #documentIds = new LRUCache<string, string>({ max: MAX_ENTRY_COUNT });

  findDocumentId(workspaceId: number, document: ScopedText): string | undefined {
    return this.#documentIds.get(computeKey(workspaceId, document));
  }

  addDocument(workspaceId: number, document: ScopedText & { id: string }): void {
    this.#documentIds.set(computeKey(workspaceId, document), document.id);
  }
}
