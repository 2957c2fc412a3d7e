import PQueue from 'p-queue';
import type { Clients } from '../../client/connect.js';
import { getErrorReason } from '../../client/error-reason.js';
import { printNotice } from '../terminal/output.js';
import { createProgressBar } from '../terminal/progress-bar.js';
import { formatResumeNotice, type ImportDiagnostics, type WorkspaceMemory } from './importer.js';

const MAX_CONCURRENT_REQUESTS = 4;
const SKIP_REASON_BY_ERROR_REASON = new Map<string | undefined, string>([
  ['MEMORY_FORGOTTEN', 'forgotten since an earlier import'],
  ['IDEMPOTENCY_KEY_REUSED', 'already imported with a different text, which is kept'],
]);

/** Calls CreateMemory for each of `memories`. One that was forgotten, or is stored with another text, is recorded in `diagnostics`. */
export async function uploadMemories({ admin }: Clients, memories: WorkspaceMemory[], diagnostics: ImportDiagnostics) {
  const counts = { created: 0, duplicates: 0 };
  const progressBar = createProgressBar('Storing', memories.length);
  let sentCount = 0;

  async function sendMemory({ request, location }: WorkspaceMemory): Promise<void> {
    try {
      const { duplicate } = await admin.createMemory({ ...request, async: true });
      counts[duplicate ? 'duplicates' : 'created']++;
    } catch (error) {
      const skipReason = SKIP_REASON_BY_ERROR_REASON.get(getErrorReason(error));
      if (!skipReason) throw error;
      diagnostics.recordSkip(skipReason, location);
    }
    progressBar.update(++sentCount);
  }

  const queue = new PQueue({ concurrency: MAX_CONCURRENT_REQUESTS });
  try {
    await queue.addAll(memories.map((memory) => () => sendMemory(memory)));
  } finally {
    queue.clear();
    await queue.onIdle();
    progressBar.clear();
    if (sentCount > 0 && sentCount < memories.length) printNotice(formatResumeNotice(sentCount, memories.length));
  }
  return counts;
}
