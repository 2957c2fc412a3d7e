// Hooks that track the state of RPCs.
import { type CallOptions, Code, ConnectError } from '@connectrpc/connect';
import { useEffect, useRef, useState } from 'preact/hooks';
import { SECOND } from '../core/util/time.js';
import { AUTH_REQUIRED_EVENT, isOutage } from './api.js';
import { setRetrying, useIsDisconnected } from './connection.js';
import { buildRelativeHref, type RouteParameters } from './router.js';

const PAGE_SIZE = 50;
const RETRY_DELAY_MS = SECOND;
const POLL_INTERVAL_MS = 3 * SECOND;

/** Converts `thrown` to a ConnectError, and opens the sign-in page if its code is UNAUTHENTICATED. */
function handleRpcError(thrown: unknown): ConnectError {
  const error = ConnectError.from(thrown);
  if (error.code === Code.Unauthenticated) dispatchEvent(new Event(AUTH_REQUIRED_EVENT));
  return error;
}

export interface LoadState<Value> {
  value?: Value;
  error?: ConnectError;
  /** Repeats the request. `value` keeps the previous result until the new one arrives. */
  reload(): void;
}

/** `emitValue` publishes an intermediate result, such as a message of a stream. */
type Load<Value> = (options: CallOptions, emitValue: (value: Value) => void) => Promise<Value>;

/**
 * Calls `load` on mount, whenever `inputs` change and, if `isPolled`, POLL_INTERVAL_MS after each result. During an outage, keeps the last
 * value and retries. Never returns a result that was loaded for previous inputs.
 */
export function useLoad<Value>(load: Load<Value>, inputs: unknown[], { isPolled = false } = {}): LoadState<Value> {
  const inputsKey = JSON.stringify(inputs);
  const [state, setState] = useState<{ key: string; value?: Value; error?: ConnectError }>();
  const [reloadCount, setReloadCount] = useState(0);
  useEffect(() => {
    const controller = new AbortController();
    const { signal } = controller;
    let timer: number | undefined;

    function publishResult(result: { value: Value } | { error: ConnectError }): void {
      if (signal.aborted) return;
      setRetrying(controller, false);
      setState({ key: inputsKey, ...result });
    }
    async function runLoad(): Promise<void> {
      const result = await load({ signal }, (value) => publishResult({ value })).then(
        (value) => ({ value }),
        (thrown) => ({ error: handleRpcError(thrown) }),
      );
      if (signal.aborted) return;
      const shouldRetry = 'error' in result && isOutage(result.error);
      if (shouldRetry) setRetrying(controller, true);
      else publishResult(result);
      if (shouldRetry || isPolled) timer = setTimeout(runLoad, shouldRetry ? RETRY_DELAY_MS : POLL_INTERVAL_MS);
    }
    void runLoad();
    return () => {
      controller.abort();
      clearTimeout(timer);
      setRetrying(controller, false);
    };
  }, [inputsKey, reloadCount]);
  return { ...(state?.key === inputsKey && state), reload: () => setReloadCount((last) => last + 1) };
}

export interface PagedLoadState<Page> extends LoadState<Page> {
  previousHref: string | undefined;
  nextHref: string | undefined;
}

/**
 * Loads one page of a list RPC at a time, so that the cost does not depend on the list's length. `parameters.page` holds the tokens of the
 * pages up to the current one, separated by spaces.
 */
export function usePages<Page extends { nextPageToken: string }>(
  parameters: RouteParameters,
  load: (paging: { pageSize: number; pageToken: string }, options: CallOptions) => Promise<Page>,
  inputs: unknown[],
  loadOptions?: { isPolled: boolean },
): PagedLoadState<Page> {
  const tokens = parameters.page?.split(' ') ?? [];
  const pageToken = tokens.at(-1) ?? '';
  const loadState = useLoad((options) => load({ pageSize: PAGE_SIZE, pageToken }, options), [inputs, pageToken], loadOptions);
  const nextPageToken = loadState.value?.nextPageToken;
  return {
    ...loadState,
    previousHref: pageToken ? buildRelativeHref({ page: tokens.slice(0, -1).join(' ') }) : undefined,
    nextHref: nextPageToken ? buildRelativeHref({ page: [...tokens, nextPageToken].join(' ') }) : undefined,
  };
}

/**
 * Runs a user-triggered task. `run` does nothing while a task is in flight, so that a double click does not repeat it. The error of an
 * outage is cleared when the console reconnects.
 */
export function useAction() {
  const [state, setState] = useState<{ busy: boolean; error?: ConnectError }>({ busy: false });
  const isRunning = useRef(false);
  const isDisconnected = useIsDisconnected();
  useEffect(() => {
    if (!isDisconnected) setState((last) => (last.error && isOutage(last.error) ? { busy: last.busy } : last));
  }, [isDisconnected]);
  async function run(task: () => Promise<unknown>): Promise<void> {
    if (isRunning.current) return;
    isRunning.current = true;
    setState({ busy: true });
    const error = await task().then(() => undefined, handleRpcError);
    isRunning.current = false;
    setState({ busy: false, error });
  }
  return { ...state, run };
}
