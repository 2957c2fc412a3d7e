import { onTestFinished } from 'vitest';
import { startModelServer } from './model-server.mjs';

/** Starts a mock model server that stops when the test ends. */
export async function startTestModel(scripts = {}) {
  const model = await startModelServer(scripts);
  onTestFinished(model.stop);
  return model;
}
