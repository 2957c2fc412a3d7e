import { randomBytes } from 'node:crypto';
import type { Socket } from 'node:net';
import pg from 'pg';
import { MINUTE, SECOND } from '../../../core/util/time.js';

/** The limit for a statement that the server is running. Migrations are exempt. */
const MAX_STATEMENT_MS = 10 * MINUTE;
const TOO_MANY_CONNECTIONS = '53300';

/** The state of a statement that has not responded, as another connection sees it. */
type StatementState = 'running' | 'blocked' | 'unreachable' | 'lost';

// Behind a connection pooler a client does not know its backend's pid, but `application_name` follows the client from backend to backend.
const SESSION_ROWS = `from pg_stat_activity where application_name like '%' || $1 and state <> 'idle'`;

/** A client with a unique `application_name`, by which its session is found in pg_stat_activity. */
export class TaggedClient extends pg.Client {
  readonly tag: string;

  constructor(config: pg.ClientConfig = {}) {
    const tag = randomBytes(6).toString('hex');
    const url = new URL(config.connectionString ?? '');
    // PostgreSQL truncates the name to 63 bytes.
    url.searchParams.set('application_name', `${(url.searchParams.get('application_name') ?? 'memoryd').slice(0, 50)}-${tag}`);
    super({ ...config, connectionString: url.href });
    this.tag = tag;
    // An unhandled 'error' event would crash the process. A broken connection fails its next query and is then replaced.
    this.on('error', () => {});
  }

  get socket(): Socket {
    return this.connection.stream as Socket;
  }
}

export interface WatchdogOptions {
  connectionString: string;
  timeoutMs: number;
  /** How long a stalled replica can hold its locks. */
  leaseMs: number;
}

/**
 * Times out statements. A fixed timeout would be either too long for a connection that has gone silent or too short for a statement on
 * a large workspace, so after each `timeoutMs` without a response, a new connection asks the server whether it is running the statement.
 */
export class StatementWatchdog {
  readonly #limitsMs: Record<StatementState, number>;

  constructor(
    private readonly options: WatchdogOptions,
    { isMigration }: { isMigration: boolean },
  ) {
    this.#limitsMs = isMigration
      ? { running: Infinity, blocked: Infinity, unreachable: MAX_STATEMENT_MS, lost: 0 }
      : { running: MAX_STATEMENT_MS, blocked: options.leaseMs + options.timeoutMs, unreachable: 0, lost: 0 };
  }

  /** Watches the statement that `client` is sending, until the returned function is called. */
  watchStatement(client: TaggedClient, onTimeout: (error: Error) => void): () => void {
    const startedAt = performance.now();
    let isWatching = true;
    let { bytesRead } = client.socket;
    const checkStatement = async () => {
      const state = await this.#getStatementState(client);
      if (!isWatching) return;
      const elapsedMs = performance.now() - startedAt;
      const isReceiving = client.socket.bytesRead > bytesRead;
      ({ bytesRead } = client.socket);
      if (isReceiving || elapsedMs < this.#limitsMs[state]) return void timer.refresh();
      onTimeout(new Error(`the statement timed out after ${Math.round(elapsedMs / SECOND)} s; its state was "${state}"`));
      // The server may not notice that the connection was closed, and would keep the session's locks.
      if (state !== 'unreachable') await this.#queryServer(`select pg_terminate_backend(pid) ${SESSION_ROWS}`, client).catch(() => {});
    };
    const timer = setTimeout(checkStatement, this.options.timeoutMs);
    return () => {
      isWatching = false;
      clearTimeout(timer);
    };
  }

  async #getStatementState(client: TaggedClient): Promise<StatementState> {
    try {
      const [session] = await this.#queryServer(`select state, wait_event_type as "waitType" ${SESSION_ROWS}`, client);
      if (!session || session.state.startsWith('idle') || session.waitType === 'Client') return 'lost';
      return session.waitType === 'Lock' ? 'blocked' : 'running';
    } catch (error) {
      return error instanceof pg.DatabaseError && error.code === TOO_MANY_CONNECTIONS ? 'blocked' : 'unreachable';
    }
  }

  async #queryServer(text: string, { tag }: TaggedClient) {
    const { connectionString } = this.options;
    // Connecting takes several round trips, so a very short `timeoutMs` is not enough for it.
    const timeoutMs = Math.max(this.options.timeoutMs, 2 * SECOND);
    const client = new TaggedClient({ connectionString, connectionTimeoutMillis: timeoutMs, query_timeout: timeoutMs });
    try {
      await client.connect();
      return (await client.query<{ state: string; waitType: string | null }>(text, [tag])).rows;
    } finally {
      void client.end();
      client.socket.unref();
    }
  }
}
