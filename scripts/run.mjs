// Entry point of the npm scripts: installs the dependencies and rebuilds if needed, then runs the task.
// It runs before the dependencies are installed, so it imports only built-in modules.
import { spawn, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { constants } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';

const root = dirname(import.meta.dirname);
const [task, ...args] = process.argv.slice(2);
process.chdir(root);
process.env.PATH = [join(root, 'node_modules', '.bin'), dirname(process.execPath), process.env.PATH].join(delimiter);

function exitWithError(message) {
  console.error(`memoryd: ${message}`);
  process.exit(1);
}

/** Runs `command` and exits if it fails. Its output is redirected to stderr, so that stdout has only the task's output. */
function runCommand(command, ...commandArgs) {
  const { status } = spawnSync(command, commandArgs, { stdio: ['ignore', 2, 2], shell: process.platform === 'win32' });
  if (status !== 0) exitWithError(`\`${command} ${commandArgs.join(' ')}\` failed`);
}

function spawnNode(...commandArgs) {
  const child = spawn(process.execPath, commandArgs, { stdio: 'inherit' });
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => child.kill(signal));
  child.on('exit', (code, signal) => process.exit(signal ? 128 + constants.signals[signal] : code));
}

function runIfChanged(stampFile, inputs, action) {
  const stamp = createHash('sha256').update(inputs).digest('hex');
  if (existsSync(stampFile) && readFileSync(stampFile, 'utf8') === stamp) return;
  action();
  writeFileSync(stampFile, stamp);
}

function installDependencies() {
  // No dependency needs its install script, and ONNX Runtime's would download GPU libraries.
  // `npm pack --dry-run` passes its flag to this process through the environment.
  runIfChanged('node_modules/.installed', readFileSync('package-lock.json'), () =>
    runCommand('npm', 'ci', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund', '--no-dry-run'),
  );
}

function buildService() {
  const sources = readdirSync('src', { recursive: true }).map((file) => `${file} ${statSync(join('src', file)).mtimeMs}`);
  runIfChanged('dist/.built', sources.join(), () => {
    rmSync('dist', { recursive: true, force: true });
    runCommand('tsc');
    runCommand('vite', 'build', 'src/console');
    runCommand('vite', 'build', 'src/cli');
  });
}

/** Runs the CLI in this process, so that the service receives signals directly. */
function runCli(...commandArgs) {
  process.argv.splice(2, Infinity, ...commandArgs);
  import(pathToFileURL(join(root, 'dist', 'cli', 'main.js')).href);
}

const tasks = {
  start: () => runCli('serve', '--enable', ...args),
  memoryd() {
    process.chdir(process.env.INIT_CWD || root);
    runCli(...args);
  },
  test: () => spawnNode('node_modules/vitest/vitest.mjs', 'run', ...args),
  bench: () => spawnNode('bench/run.mjs', ...args),
  settings: () => spawnNode('scripts/settings-page.mjs'),
  client() {
    rmSync('packages/client/dist', { recursive: true, force: true });
    runCommand('tsc', '--project', 'packages/client');
  },
  check() {
    runCommand('biome', 'ci', '--error-on-warnings');
    runCommand('tsc', '--project', 'src/console');
    runCommand(process.execPath, 'scripts/settings-page.mjs', '--check');
    runCommand(process.execPath, 'scripts/check-regexes.mjs');
    runCommand('buf', 'lint');
    runCommand('buf', 'breaking', '--against', 'test/compatibility/fixtures/0.1.0/api.binpb');
    const generatedDirectory = join('node_modules', '.generated');
    runCommand('buf', 'generate', '--output', generatedDirectory);
    // If this fails, run `npm run generate`.
    runCommand('git', '--no-pager', 'diff', '--no-index', '--stat', '--exit-code', 'src/gen', join(generatedDirectory, 'src', 'gen'));
  },
};

if (Number.parseInt(process.versions.node, 10) < 26) {
  exitWithError(`Node ${process.versions.node} is too old: install Node 26 or later from https://nodejs.org, and run this again`);
}
installDependencies();
if (task !== 'client') buildService();
tasks[task]();
