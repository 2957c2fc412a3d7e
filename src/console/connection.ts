// The connection state that all loads share. The console is disconnected while any load is waiting to retry.
import { useEffect, useState } from 'preact/hooks';

const CHANGE_EVENT = 'connectionchange';
const retryingLoads = new Set<object>();

export function setRetrying(load: object, isRetrying: boolean): void {
  if (isRetrying) retryingLoads.add(load);
  else retryingLoads.delete(load);
  dispatchEvent(new Event(CHANGE_EVENT));
}

export function useIsDisconnected(): boolean {
  const [isDisconnected, setDisconnected] = useState(retryingLoads.size > 0);
  useEffect(() => {
    const syncState = () => setDisconnected(retryingLoads.size > 0);
    addEventListener(CHANGE_EVENT, syncState);
    syncState();
    return () => removeEventListener(CHANGE_EVENT, syncState);
  }, []);
  return isDisconnected;
}
