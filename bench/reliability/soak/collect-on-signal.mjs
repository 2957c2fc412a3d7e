// Loaded into every thread of the service. On SIGUSR2, which only the main thread receives, each of them collects its garbage.
import { isMainThread } from 'node:worker_threads';

const channel = new BroadcastChannel('collect-garbage');
channel.onmessage = () => globalThis.gc();
channel.unref();

if (isMainThread)
  process.on('SIGUSR2', () => {
    channel.postMessage(null);
    globalThis.gc();
  });
