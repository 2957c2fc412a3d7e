/** Holds the request options that a provider accepts, and finds them by retrying the requests that it rejects. */
export class RequestAdapter<Options extends object> {
  #hasSucceeded = false;

  constructor(
    private options: Options,
    /** Returns the changes that may avoid `error`, or undefined if there are none. Repeated changes must end in undefined. */
    private readonly findChanges: (options: Options, error: unknown, hasSucceeded: boolean) => Partial<Options> | undefined,
  ) {}

  /** Changes are kept only if the request then succeeds, so an error that merely quotes a field name has no lasting effect. */
  async sendAdapted<Reply>(send: (options: Options) => Promise<Reply>): Promise<Reply> {
    const [initialOptions, hasSucceeded] = [this.options, this.#hasSucceeded];
    const changes: Partial<Options> = {};
    for (;;) {
      const options = { ...initialOptions, ...changes };
      try {
        const reply = await send(options);
        this.options = { ...this.options, ...changes };
        this.#hasSucceeded = true;
        return reply;
      } catch (error) {
        const nextChanges = this.findChanges(options, error, hasSucceeded);
        if (!nextChanges) throw error;
        Object.assign(changes, nextChanges);
      }
    }
  }
}
