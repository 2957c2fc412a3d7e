import { createWorkerHandler } from '../util/worker-thread.js';
import { scanAndMaskTexts } from './secret-scanner.js';

const api = { scanAndMaskTexts };

export type SecretScannerWorker = typeof api;
export default createWorkerHandler(api);
