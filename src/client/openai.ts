import { createConversation, type MemoryOptions } from './conversation/options.js';
import { CHAT_COMPLETIONS } from './openai/chat-completions.js';
import { RESPONSES } from './openai/responses.js';
import { type CreateMethod, wrapCreateWithMemory } from './openai/wrap-create.js';

export { flushMemory } from './conversation/ingest-queue.js';
export { Confidence } from './messages.js';
export type { MemoryOptions };

interface Resource {
  create(...args: never[]): unknown;
}

/** A structural type, because the application may use any version of `openai`. */
export interface OpenAIClient {
  chat: { completions: Resource };
  responses?: Resource;
}

declare const memoryBrand: unique symbol;
export type WithMemory<Client> = Client & { readonly [memoryBrand]: true };

/** Maps each wrapper to the unwrapped client and the options that it was created from. */
const wrapperOrigins = new WeakMap<object, { client: OpenAIClient; options: MemoryOptions }>();

const deriveObject = (parent: object, overrides: object): object => Object.create(parent, Object.getOwnPropertyDescriptors(overrides));

function wrapClient(client: OpenAIClient, options: MemoryOptions): OpenAIClient {
  const conversation = createConversation(options, 'withMemory');
  const overrides = new Map<string | symbol, unknown>();
  const wrapper = new Proxy(client, {
    get(target, name) {
      if (overrides.has(name)) return overrides.get(name);
      const value: unknown = Reflect.get(target, name);
      if (typeof value !== 'function' || name === 'constructor' || Object.hasOwn(target, name)) return value;
      if (name === 'withOptions') return (changes: unknown) => wrapClient(value.call(target, changes), options);
      // Bound to the target, because the client's methods read private fields that the proxy does not have.
      return value.bind(target);
    },
  });

  const bindCreate = <Body>(resource: Resource) => ((...args: never[]) => resource.create(...args)) as CreateMethod<Body>;
  // SDK helpers such as `parse`, `stream` and `runTools` reach `create` through their resource's `_client`.
  const overrideCreate = (resource: Resource, create: unknown) => deriveObject(resource, { _client: wrapper, create });
  const { chat, responses } = client;
  const completions = overrideCreate(chat.completions, wrapCreateWithMemory(conversation, CHAT_COMPLETIONS, bindCreate(chat.completions)));
  overrides.set('chat', deriveObject(chat, { completions }));
  if (responses)
    overrides.set('responses', overrideCreate(responses, wrapCreateWithMemory(conversation, RESPONSES, bindCreate(responses))));

  wrapperOrigins.set(wrapper, { client, options });
  return wrapper;
}

/**
 * Wraps an `openai` client so that each completion or response calls Recall first and ingests the turn afterwards. Wrapping is cheap, so
 * create one wrapper per conversation or call. If `client` is already wrapped, the given options override its options.
 */
export function withMemory<Client extends OpenAIClient>(client: WithMemory<Client>, changes: Partial<MemoryOptions>): WithMemory<Client>;
export function withMemory<Client extends OpenAIClient>(client: Client, options: MemoryOptions): WithMemory<Client>;
export function withMemory(client: OpenAIClient, options: Partial<MemoryOptions>): OpenAIClient {
  const wrapperOrigin = wrapperOrigins.get(client);
  // Changing `author` or `authorId` resets both, so that a new author does not inherit the previous author's id.
  const authorReset = 'author' in options || 'authorId' in options ? { author: undefined, authorId: undefined } : {};
  const channelReset = 'channel' in options ? { channelName: undefined } : {};
  // A new owner does not inherit the channel, which belongs to the previous owner or would stop being shared.
  const isOwnerChanged = 'ownerId' in options && options.ownerId !== wrapperOrigin?.options.ownerId;
  const ownerReset = isOwnerChanged ? { channel: undefined, channelName: undefined } : {};
  // Nor do they inherit what identifies a previous owner.
  const identityReset =
    isOwnerChanged && wrapperOrigin?.options.ownerId ? { author: undefined, authorId: undefined, metadata: undefined } : {};
  return wrapClient(wrapperOrigin?.client ?? client, {
    workspace: '',
    ...wrapperOrigin?.options,
    ...authorReset,
    ...channelReset,
    ...ownerReset,
    ...identityReset,
    ...options,
  });
}
