import { parentPort } from 'node:worker_threads';
import { startModelServer } from '../../test/support/model-server.mjs';

parentPort.postMessage((await startModelServer()).embeddingSettings);
