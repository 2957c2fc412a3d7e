// Starts PostgreSQL, NATS, Weaviate and service replicas on loopback for the cluster benchmarks.
import { startNats, startNatsCluster } from '../../test/support/servers/nats.mjs';
import { startPostgres } from '../../test/support/servers/postgres.mjs';
import { findProgram } from '../../test/support/servers/programs.mjs';
import { isNetworkIsolated, startWeaviate, startWeaviateCluster } from '../../test/support/servers/weaviate.mjs';
import { startServiceProcess } from '../../test/support/service-process.mjs';

/**
 * Runs `work` against a new cluster, then stops every process that was started. `sharedSettings` apply to all replicas. `nodeCount` is the
 * number of NATS servers and of Weaviate nodes.
 */
export async function withCluster(sharedSettings, work, nodeCount = 1) {
  if (!findProgram('weaviate')) throw new Error('this benchmark needs `weaviate` on PATH');
  if (!isNetworkIsolated()) console.warn('Weaviate is reached through relays, which add to the times: see CONTRIBUTING.md');
  const startedServers = [];
  const trackServer = (server) => startedServers.push(server) && server;
  try {
    const [postgres, nats, weaviate] = [
      trackServer(await startPostgres({ fsync: true })),
      trackServer(await (nodeCount > 1 ? startNatsCluster(nodeCount) : startNats())),
      trackServer(await (nodeCount > 1 ? startWeaviateCluster(nodeCount) : startWeaviate())),
    ];
    const settings = {
      DATABASE_URL: postgres.url,
      NATS_URL: nats.url,
      NATS_STREAM_REPLICAS: nodeCount,
      ...weaviate.settings,
      ...sharedSettings,
    };
    const startReplica = async (overrides = {}) => trackServer(await startServiceProcess({ ...settings, ...overrides }));
    return await work({ postgres, nats, weaviate, startReplica });
  } finally {
    for (const server of startedServers.reverse()) await (server.remove ?? server.kill)();
  }
}
