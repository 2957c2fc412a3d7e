import { Code, ConnectError } from '@connectrpc/connect';
import { Phase } from 'memoryd/messages';

const TERMINAL_PHASES = [Phase.DONE, Phase.FAILED, Phase.CANCELLED];
/** In a browser, a dropped connection is reported as UNKNOWN, and a stream that closes early as INTERNAL. */
const RETRYABLE_CODES = [Code.Unavailable, Code.Unknown, Code.Internal];

/** Reads a Rebuild or WatchRebuild stream until the job ends. The job survives a disconnect, and any replica can resume the stream. */
export async function watchProgress(memory, firstStream, { signal, onProgress, onDisconnect }) {
  let job;
  for (let stream = firstStream; ; stream = memory.watchRebuild(job, { signal })) {
    try {
      for await (const { progress } of stream) {
        job = { workspace: progress.workspace, jobId: progress.jobId };
        onProgress(progress);
        if (TERMINAL_PHASES.includes(progress.phase)) return;
      }
    } catch (error) {
      if (!job || !RETRYABLE_CODES.includes(ConnectError.from(error).code)) throw error;
    }
    onDisconnect();
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
}
