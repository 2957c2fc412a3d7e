import { execFile } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { parseAllDocuments } from 'yaml';
import { createTestDirectory } from '../support/backend.js';
import { findProgram } from '../support/servers/programs.mjs';

export const REPOSITORY_ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const CHART_DIRECTORY = join(REPOSITORY_ROOT, 'helm');

// Each `*_VALUES` constant is a set of Helm values for the chart.
export const IMAGE_VALUES = { image: { repository: 'registry.example/memoryd', tag: 'v1' } };
export const CLUSTER_VALUES = {
  replicaCount: 3,
  database: { url: 'postgres://memory:db-password@postgres:5432/memory' },
  weaviate: { url: 'http://weaviate:8080' },
  nats: { url: 'nats://nats-password@nats:4222' },
};
export const MONITORING_VALUES = { serviceMonitor: { enabled: true }, prometheusRule: { enabled: true }, dashboard: { enabled: true } };
export const COMPOSE_SECRETS = {
  MEMORY_TOKEN: 'a'.repeat(48),
  POSTGRES_PASSWORD: 'b'.repeat(48),
  WEAVIATE_API_KEY: 'c'.repeat(48),
  NATS_TOKEN: 'd'.repeat(48),
};

export function createDirectoryWithFiles(files) {
  const directory = join(createTestDirectory(), 'files');
  mkdirSync(directory);
  for (const [name, content] of Object.entries(files)) writeFileSync(join(directory, name), content);
  return directory;
}

/**
 * Runs `name` in a temporary directory containing `files`. The directory is also HOME, which hides the developer's clusters and secrets.
 */
export function runTool(name, args, files = {}) {
  const cwd = createDirectoryWithFiles(files);
  return promisify(execFile)(findProgram(name), args, { cwd, env: { HOME: cwd } }).catch(({ stdout, stderr }) =>
    Promise.reject(new Error(stderr + stdout)),
  );
}

/** Runs a helm subcommand that takes the chart path and `values`. */
export const runHelm = (args, values = {}) =>
  runTool('helm', [...args, CHART_DIRECTORY, '--values=values.json'], { 'values.json': JSON.stringify({ ...IMAGE_VALUES, ...values }) });

/** Renders the release `memoryd`. Returns its objects by kind, plus the arrays `objects` and `secrets`. */
export async function renderChart(values = {}, namespace = 'agents') {
  const { stdout } = await runHelm(['template', 'memoryd', `--namespace=${namespace}`], values);
  const objects = parseAllDocuments(stdout).map((document) => document.toJS());
  const byKind = Object.fromEntries(objects.map((object) => [object.kind, object]));
  return { ...byKind, objects, secrets: objects.filter(({ kind }) => kind === 'Secret') };
}

export const decodeSecret = ({ data }) =>
  Object.fromEntries(Object.entries(data).map(([key, value]) => [key, Buffer.from(value, 'base64').toString()]));

export async function getComposeConfig(variables) {
  const lines = Object.entries(variables).map(([name, value]) => `${name}=${value}\n`);
  const args = ['--file', join(REPOSITORY_ROOT, 'compose.yaml'), '--project-directory=.', 'config', '--format=json'];
  return JSON.parse((await runTool('docker-compose', args, { '.env': lines.join('') })).stdout);
}
