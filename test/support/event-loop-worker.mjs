// A worker for `startWorkerThread` that reports how many of the callbacks that it has scheduled with `setImmediate` have run.
let callbackCount = 0;

export default function scheduleCallback() {
  setImmediate(() => callbackCount++);
  return callbackCount;
}
