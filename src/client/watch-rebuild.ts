import { type CallOptions, type Client, Code, ConnectError } from '@connectrpc/connect';
import { SECOND } from '../core/util/time.js';
import { type MemoryService, Phase, type RebuildProgress } from './messages.js';
import { isOverloaded } from './overload-retry.js';

const RECONNECT_DELAY_MS = SECOND;
/** A service shutdown is reported as UNAVAILABLE, and a broken connection as ABORTED. */
const DISCONNECT_CODES = [Code.Unavailable, Code.Aborted];

export type ProgressStream = AsyncIterable<{ progress?: RebuildProgress | undefined }>;

export const hasEnded = ({ phase }: RebuildProgress) => [Phase.DONE, Phase.FAILED, Phase.CANCELLED].includes(phase);

/** Yields a job's progress until it ends, reconnecting if the service restarts. Yields `lost` before each reconnection attempt. */
export async function* watchRebuildProgress(
  memory: Client<typeof MemoryService>,
  initialStream: ProgressStream,
  options?: CallOptions,
): AsyncGenerator<RebuildProgress | 'lost'> {
  let lastProgress: RebuildProgress | undefined;
  // Reconnects with WatchRebuild: calling Rebuild again would start a second job if the first had already ended.
  for (
    let stream = initialStream;
    ;
    stream = memory.watchRebuild({ workspace: lastProgress?.workspace, jobId: lastProgress?.jobId }, options)
  ) {
    try {
      for await (const { progress } of stream) {
        if (!progress) continue;
        lastProgress = progress;
        yield progress;
      }
    } catch (error) {
      if (!lastProgress || !(DISCONNECT_CODES.includes(ConnectError.from(error).code) || isOverloaded(error))) throw error;
    }
    if (lastProgress && hasEnded(lastProgress)) return;
    yield 'lost';
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_DELAY_MS));
  }
}
