// Locates the server executables that tests run, and installs missing ones into a cache directory where possible.
import { execFileSync } from 'node:child_process';
import { existsSync, globSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';

// PostgreSQL refuses to run as root, and the `nobody` user that runs it instead cannot read root's home directory.
export const CACHE_DIRECTORY = process.getuid?.() === 0 ? '/var/cache/memoryd' : join(homedir(), '.cache', 'memoryd');
const DEBIAN_POSTGRES_DIRECTORY = '/usr/lib/postgresql';

const runCommand = (command, ...args) => execFileSync(command, args, { cwd: CACHE_DIRECTORY, stdio: ['ignore', 'ignore', 'pipe'] });

export function installFromConda(directory, ...packages) {
  runCommand(
    'micromamba',
    'create',
    '-yq',
    '-p',
    join(CACHE_DIRECTORY, directory),
    '--override-channels',
    '-c',
    'conda-forge',
    ...packages,
  );
}

/** Downloads the package lists, and returns the options that make apt use them. They are deleted when the process exits. */
function updatePackageLists() {
  const directory = mkdtempSync(join(CACHE_DIRECTORY, 'apt-'));
  process.once('exit', () => rmSync(directory, { recursive: true }));
  for (const subdirectory of ['lists', 'archives']) mkdirSync(join(directory, subdirectory, 'partial'), { recursive: true });
  const settings = [
    `Dir::State::Lists=${directory}/lists`,
    `Dir::Cache=${directory}`,
    'Dir::Cache::pkgcache=pkgcache.bin',
    'Debug::NoLocking=1',
  ];
  const options = settings.flatMap((setting) => ['-o', setting]);
  runCommand('apt-get', ...options, 'update');
  return { directory, options };
}

let apt;

/**
 * Unpacks the package `name` and its missing dependencies. Private apt directories avoid the need for root and leave the system unchanged.
 */
function installFromDebian(directory, name) {
  apt ??= updatePackageLists();
  const listArchives = () => globSync(join(apt.directory, 'archives', '*.deb'));
  const root = join(apt.directory, directory);
  for (const archive of listArchives()) rmSync(archive);
  runCommand('apt-get', ...apt.options, 'install', '--yes', '--download-only', '--no-install-recommends', name);
  for (const archive of listArchives()) runCommand('dpkg', '-x', archive, root);
  renameSync(root, join(CACHE_DIRECTORY, directory));
}

const installDeployTools = () => installFromConda('deploy', 'kubernetes-helm', 'kubernetes-server', 'etcd', 'docker-compose');
// Installed from Debian, because conda-forge's package lacks promtool.
const installPrometheus = () => installFromDebian('prometheus', 'prometheus');

const INSTALLERS = {
  initdb: () => installFromConda('postgres', 'postgresql'),
  'nats-server': () => installFromDebian('nats', 'nats-server'),
  pgbouncer: () => installFromDebian('pgbouncer', 'pgbouncer'),
  helm: installDeployTools,
  'kube-apiserver': installDeployTools,
  etcd: installDeployTools,
  'docker-compose': installDeployTools,
  chromium: () => installFromDebian('chromium', 'chromium'),
  prometheus: installPrometheus,
  promtool: installPrometheus,
  uv: () => runCommand('python3', '-m', 'pip', 'install', '--target', 'uv', 'uv==0.14.1'),
};

function locateProgram(name) {
  const debianDirectories = existsSync(DEBIAN_POSTGRES_DIRECTORY)
    ? readdirSync(DEBIAN_POSTGRES_DIRECTORY).map((version) => join(DEBIAN_POSTGRES_DIRECTORY, version, 'bin'))
    : [];
  const cachedDirectories = [
    'postgres/bin',
    'pgbouncer/usr/sbin',
    'nats/usr/sbin',
    'deploy/bin',
    'uv/bin',
    'prometheus/usr/bin',
    'chromium/usr/lib/chromium',
  ].map((directory) => join(CACHE_DIRECTORY, directory));
  const directories = [...process.env.PATH.split(delimiter), ...debianDirectories, '/usr/sbin', ...cachedDirectories];
  return directories.map((directory) => join(directory, name)).find(existsSync);
}

/** Returns the path of the executable `name`, installing it if necessary, or undefined if it is unavailable. */
export function findProgram(name) {
  if (locateProgram(name) || !INSTALLERS[name]) return locateProgram(name);
  try {
    mkdirSync(CACHE_DIRECTORY, { recursive: true });
    INSTALLERS[name]();
  } catch (error) {
    console.warn(`${name} is not on PATH and could not be installed: ${error.message}`);
  }
  return locateProgram(name);
}

/** Lists the directories of the shared libraries that were unpacked with Chromium. */
export const listChromiumLibraryDirectories = () =>
  globSync(['*/', '*/pulseaudio/'].map((pattern) => join(CACHE_DIRECTORY, 'chromium/usr/lib', pattern)));

// When run as a script, installs every missing program. It needs no npm package, so it can run while they are installed.
if (import.meta.main) for (const name of Object.keys(INSTALLERS)) findProgram(name);
