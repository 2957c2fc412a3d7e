import {
  CompiledQuery,
  type DatabaseConnection,
  Kysely,
  PostgresAdapter,
  PostgresDialect,
  PostgresDriver,
  type PostgresPool,
  sql,
} from 'kysely';
import { SECOND } from '../../../core/util/time.js';
import { migrateToLatest } from '../migrate.js';
import type { Tables } from '../schema.js';
import { Store } from '../store.js';
import { StoreHealth } from '../store-health.js';
import { OpaqueLimitCompiler } from './planner-hints.js';
import { PoolFactory } from './postgres-pool.js';

/** Differs from the key of Kysely's session lock, which an earlier release may have left held on a pooler's server connection. */
const MIGRATION_LOCK_KEY = 7_081_519_047;

/**
 * Disables Kysely's migration lock. It is a session lock, and a pooler in transaction mode may send the unlock to another session, which
 * leaves it held forever. `migrate` takes a transaction lock instead.
 */
class Adapter extends PostgresAdapter {
  override async acquireMigrationLock() {}
  override async releaseMigrationLock() {}
}

function createKysely(pool: PostgresPool, leaseMs: number) {
  const config = { pool };
  // The timeout releases the locks of a stalled replica. It is set per transaction, because poolers reject it as a startup parameter.
  const beginQuery = CompiledQuery.raw(`begin; set local idle_in_transaction_session_timeout = ${Math.round(leaseMs)}`);
  class Driver extends PostgresDriver {
    override async beginTransaction(connection: DatabaseConnection) {
      await connection.executeQuery(beginQuery);
    }
  }
  class Dialect extends PostgresDialect {
    override createAdapter = () => new Adapter();
    override createDriver = () => new Driver(config);
    override createQueryCompiler = () => new OpaqueLimitCompiler();
  }
  return new Kysely<Tables>({ dialect: new Dialect(config) });
}

function toConnectionString(databaseUrl: string, caFile: string | undefined): string {
  const url = new URL(databaseUrl);
  const { searchParams } = url;
  if (caFile) searchParams.set('sslrootcert', caFile);
  // pg treats these modes as verify-full, with a multi-line warning on stderr that its next major version will stop verifying.
  if (['prefer', 'require', 'verify-ca'].includes(searchParams.get('sslmode') ?? '') && !searchParams.has('uselibpqcompat'))
    searchParams.set('sslmode', 'verify-full');
  return url.href;
}

export function openPostgres(
  url: string,
  leaseMs: number,
  { timeoutMs = 5 * SECOND, caFile }: { timeoutMs?: number; caFile?: string | undefined } = {},
): Promise<Store> {
  const health = new StoreHealth({
    // PostgreSQL checks the privilege and the read-only mode even if no row matches.
    checkWritable: () => sql`update store set running = running where false`.execute(reader),
    attemptWrite: () => sql`update store set running = running`.execute(kysely),
  });
  const pools = new PoolFactory({ connectionString: toConnectionString(url, caFile), timeoutMs, leaseMs }, health.recordAndThrow);
  const kysely: Kysely<Tables> = createKysely(pools.openPool('writer'), leaseMs);
  const reader: Kysely<Tables> = createKysely(pools.openPool('reader'), leaseMs);

  async function migrate(): Promise<void> {
    await using migrator = createKysely(pools.openPool('migrator'), leaseMs);
    await migrator.transaction().execute(async (tx) => {
      await sql.raw(`set local statement_timeout = 0; set local lock_timeout = 0`).execute(tx);
      await sql`select pg_advisory_xact_lock(${sql.lit(MIGRATION_LOCK_KEY)})`.execute(tx);
      await migrateToLatest(tx);
    });
  }

  const close = async () => void (await Promise.all([kysely.destroy(), reader.destroy()]));
  return Store.open({ dialect: 'postgres', kysely, reader, health, migrate, close });
}
