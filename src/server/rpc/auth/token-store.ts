import { hash } from 'node:crypto';
import { ServiceError } from '../../../core/api/errors.js';
import type { Caller } from '../../../core/domain/caller.js';
import { type TokenEntry, tokenListSchema } from '../../../infra/config/auth-tokens.js';
import type { Settings } from '../../../infra/config/settings.js';
import type { Logger } from '../../../infra/telemetry/logger.js';
import { PolledFiles } from '../../http/polled-files.js';

const MIN_SAFE_TOKEN_LENGTH = 16;

/** Tokens are looked up by hash, so that lookup time reveals nothing about a valid token. */
const hashToken = (token: string) => hash('sha256', token);

/** The union of the tokens in AUTH_TOKENS and AUTH_TOKENS_FILE. */
export class TokenStore {
  readonly tokenFile: PolledFiles | undefined;
  #callersByHash = new Map<string, Caller>();

  constructor(
    { AUTH_TOKENS = [], AUTH_TOKENS_FILE }: Settings,
    private readonly log: Logger,
  ) {
    this.#replaceTokens(AUTH_TOKENS);
    const applyTokenFile = ([text]: string[]) => {
      const { data, error } = tokenListSchema.safeParse(text);
      if (!data) throw new Error(error.issues[0]?.message);
      this.#replaceTokens([...AUTH_TOKENS, ...data]);
    };
    this.tokenFile = AUTH_TOKENS_FILE ? new PolledFiles('MEMORY_AUTH_TOKENS_FILE', [AUTH_TOKENS_FILE], applyTokenFile, log) : undefined;
  }

  findCaller(token: string): Caller | undefined {
    return this.#callersByHash.get(hashToken(token));
  }

  #replaceTokens(entries: TokenEntry[]): void {
    const callers = new Map<string, Caller>();
    for (const { token, role, workspaces, name, ownerId, private: allowsPrivate = true } of entries)
      callers.set(hashToken(token), {
        role,
        name,
        workspaces: workspaces.includes('*') ? undefined : workspaces,
        boundOwnerId: allowsPrivate ? ownerId : '',
      });
    if (callers.size < entries.length)
      throw new ServiceError('INVALID_SETTING', 'MEMORY_AUTH_TOKENS and MEMORY_AUTH_TOKENS_FILE contain a duplicate token', {
        remedy: 'use a unique token for each entry',
      });
    if (entries.some(({ token }) => token.length < MIN_SAFE_TOKEN_LENGTH))
      this.log.warn(
        `a token is shorter than ${MIN_SAFE_TOKEN_LENGTH} characters and may be guessed: generate one with \`openssl rand -hex 24\``,
      );
    this.#callersByHash = callers;
  }
}
