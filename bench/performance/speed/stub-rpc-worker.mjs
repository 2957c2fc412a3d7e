// A gRPC server that returns the constant response `workerData` to every Recall.
import { createServer } from 'node:http2';
import { parentPort, workerData } from 'node:worker_threads';
import { connectNodeAdapter } from '@connectrpc/connect-node';
import { MemoryService } from '../../../dist/client/messages.js';

const server = createServer(connectNodeAdapter({ routes: (router) => router.rpc(MemoryService.method.recall, () => workerData) }));
server.listen(0, '127.0.0.1', () => parentPort.postMessage(server.address().port));
