import { join } from 'node:path';
import { defineConfig } from 'vitest/config';
import { findProgram } from './test/support/servers/programs.mjs';
import { getExternalWeaviateSettings } from './test/support/servers/weaviate.mjs';

/** Service behaviour tests, which run against every combination of store and index. */
const BEHAVIOUR_TESTS = 'test/{recall,consolidate,store,lifecycle,rebuild}/*.test.ts';

const BENCHMARK_TESTS = 'test/bench/*.test.ts';

function createProject(name, backend, include, programs = []) {
  const missing = programs.filter((program) => !findProgram(program));
  if (missing.length === 0) return [{ extends: true, test: { name, include, provide: { backend } } }];
  // No package repository provides Weaviate, so it is the only program that may be missing in CI.
  if (process.env.CI && missing.some((program) => program !== 'weaviate')) throw new Error(`the suite "${name}" needs ${missing}`);
  console.warn(`SKIPPED: the suite "${name}", since ${missing.join(' and ')} is not on PATH`);
  return [];
}

/** These test models, ranking and text analysis. To keep CI short, they run on PostgreSQL only in the `weaviate` project. */
const POSTGRES_EXCLUSIONS = [
  '!test/recall/{confidence,context-block,enhanced,keywords,ranking,repeats,small-talk,spelling,vector-centering}.test.ts',
  '!test/consolidate/{extraction,model-failures,prompt-inputs}.test.ts',
];

const weaviatePrograms = getExternalWeaviateSettings() ? [] : ['weaviate'];

export default defineConfig({
  test: {
    projects: [
      ...createProject('embedded', 'embedded', [
        BEHAVIOUR_TESTS,
        'test/{access,api,architecture,cli,compatibility,cost,models,properties,search,telemetry}/*.test.ts',
      ]),
      ...createProject(
        'postgres',
        'postgres',
        [
          BEHAVIOUR_TESTS,
          'test/{compatibility,cost,postgres,transfer}/*.test.ts',
          'test/architecture/planner-hints.test.ts',
          ...POSTGRES_EXCLUSIONS,
        ],
        ['initdb', 'pgbouncer'],
      ),
      ...createProject('nats', 'embedded', ['test/{nats,operations}/*.test.ts'], ['nats-server', 'initdb']),
      ...createProject(
        'weaviate',
        'weaviate',
        [BEHAVIOUR_TESTS, 'test/search/search-index.test.ts', 'test/weaviate/replicas.test.ts'],
        ['initdb', ...weaviatePrograms],
      ),
      ...createProject('weaviate-server', 'embedded', ['test/weaviate/server.test.ts'], ['weaviate']),
      ...createProject('console', 'embedded', ['test/console/*.test.ts'], ['nats-server', 'chromium']),
      ...createProject('examples', 'embedded', ['test/examples/*.test.ts'], ['nats-server', 'chromium']),
      ...createProject(
        'deploy',
        'embedded',
        ['test/deploy/*.test.ts'],
        ['nats-server', 'initdb', 'helm', 'kube-apiserver', 'etcd', 'docker-compose', 'prometheus', 'promtool'],
      ),
      ...createProject('bench', 'embedded', [BENCHMARK_TESTS], ['nats-server', 'chromium']),
      ...createProject('bench-weaviate', 'weaviate', [BENCHMARK_TESTS], ['nats-server', 'initdb', 'weaviate']),
    ],
    globalSetup: ['test/support/global-setup.ts'],
    // The tests start hundreds of CLI processes and worker threads, which compile the same modules.
    env: { NODE_COMPILE_CACHE: join(import.meta.dirname, 'node_modules', '.cache', 'compile') },
    // CI has two cores. A third worker uses the CPU while tests wait. All projects share the workers, so none idles between projects.
    maxWorkers: 3,
    // The test files of a project share a process, because importing the service takes two seconds per file.
    isolate: false,
    // Only the benchmarks are concurrent tests, and each starts several processes.
    maxConcurrency: 2,
    slowTestThreshold: 10_000,
    // These timeouts only stop a hung test. Performance is measured in bench/.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 60_000, interval: 50 } },
  },
});
