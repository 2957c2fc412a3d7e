import { writeFileAtomic } from '../../../../core/util/atomic-write.js';
import { createWorkerHandler } from '../../../../core/util/worker-thread.js';
import { convertEncoder, type EncoderConfig } from './convert-encoder.js';

const api = {
  convert: (config: EncoderConfig, weightsPath: string, graphPath: string) =>
    writeFileAtomic(graphPath, convertEncoder(config, weightsPath)),
};

export type ConversionWorker = typeof api;
export default createWorkerHandler(api);
