/** The SDK's APIPromise, which reads the response body only when it is awaited. */
export interface ApiCall<Result> extends PromiseLike<Result> {
  asResponse(): Promise<unknown>;
  withResponse(): Promise<unknown>;
  _thenUnwrap<Next>(transform: (result: Result, props: unknown) => Next): ApiCall<Next>;
}

/**
 * Applies `transform` to the result of `call`. Falls back to `then`, because a client wrapped by another library may return a plain
 * promise.
 */
export const mapApiCall = <Result, Next>(call: ApiCall<Result>, transform: (result: Result, props?: unknown) => Next) =>
  typeof call._thenUnwrap === 'function' ? call._thenUnwrap(transform) : (call.then(transform) as ApiCall<Next>);

/** Wraps `call` in an object, because resolving a promise with it would await it and read the response body. */
export interface StartedCall<Result> {
  call: ApiCall<Result>;
  onRawResponse?: () => void;
}

/** An APIPromise substitute that `create` can return synchronously, while the real call waits for Recall to complete. */
export class DeferredCall<Result> extends Promise<Result> implements ApiCall<Result> {
  /** Makes derived promises plain promises. `catch` and `finally` delegate to `then`. */
  static override get [Symbol.species]() {
    return Promise;
  }

  readonly #startedCall: Promise<StartedCall<Result>>;

  constructor(startedCall: Promise<StartedCall<Result>>) {
    super(() => {});
    this.#startedCall = startedCall;
  }

  // biome-ignore lint/suspicious/noThenProperty: this class is a Promise subclass
  override then<Value = Result, Recovered = never>(
    onResult?: ((result: Result) => Value | PromiseLike<Value>) | null,
    onError?: ((error: unknown) => Recovered | PromiseLike<Recovered>) | null,
  ): Promise<Value | Recovered> {
    return this.#startedCall.then(({ call }) => call).then(onResult, onError);
  }

  async asResponse() {
    const { call, onRawResponse } = await this.#startedCall;
    const response = await call.asResponse();
    onRawResponse?.();
    return response;
  }

  async withResponse() {
    return (await this.#startedCall).call.withResponse();
  }

  _thenUnwrap<Next>(transform: (result: Result, props: unknown) => Next): DeferredCall<Next> {
    return new DeferredCall(this.#startedCall.then((startedCall) => ({ ...startedCall, call: mapApiCall(startedCall.call, transform) })));
  }
}
