import { readFile } from 'node:fs/promises';
import { writeFileAtomic } from '../../../core/util/atomic-write.js';
import type { Calibration } from './calibration.js';

/** Returns the calibration in the file `path`. If the file is missing or corrupt, calls `calibrate` and writes the result to it. */
export async function getCachedCalibration(path: string, calibrate: () => Promise<Calibration>): Promise<Calibration> {
  const cached: Calibration | undefined = await readFile(path, 'utf8')
    .then(JSON.parse)
    .catch(() => undefined);
  if (cached?.dimension && cached.scripts) return cached;
  const calibration = await calibrate();
  // The cache directory may be read-only, as in the container image.
  await writeFileAtomic(path, [Buffer.from(JSON.stringify(calibration))]).catch(() => {});
  return calibration;
}
