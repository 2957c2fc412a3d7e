// Installs peers into the cache directory, each in a separate environment because their requirements conflict.
import { execFileSync } from 'node:child_process';
import { hash } from 'node:crypto';
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { printNotice } from '../../dist/cli/terminal/output.js';
import { CACHE_DIRECTORY, installFromConda } from '../../test/support/servers/programs.mjs';

const PYTHON_COMMAND = `python${readFileSync(join(import.meta.dirname, '.python-version'), 'utf8').trim()}`;
/** The variables that peers inherit: enough for a Hugging Face download, but no model provider's key or URL. */
const INHERITED_VARIABLE_PATTERN = /^(?:PATH|HOME|LANG|TMPDIR|OMP_NUM_THREADS|HF_\w+|SSL_CERT_\w+|REQUESTS_CA_BUNDLE)$/;

const runCommand = (command, ...args) => execFileSync(command, args, { stdio: ['ignore', 2, 2] });

/** Returns the directory of `name`. Runs `install` first if the last installation was interrupted or had different `inputs`. */
function ensureInstalled(name, inputs, install) {
  const directory = join(CACHE_DIRECTORY, name);
  const markerFile = join(directory, `.installed-${hash('sha256', inputs.join())}`);
  if (existsSync(markerFile)) return directory;
  printNotice(`Installing into ${directory}`);
  mkdirSync(CACHE_DIRECTORY, { recursive: true });
  rmSync(directory, { recursive: true, force: true });
  install(directory);
  writeFileSync(markerFile, '');
  return directory;
}

/** Installs the virtual environment of `peer`, and returns its `bin` directory. */
export function installVirtualEnvironment(peer) {
  const requirements = join(import.meta.dirname, `${peer}-requirements.txt`);
  const directory = ensureInstalled(peer, [PYTHON_COMMAND, readFileSync(requirements)], (directory) => {
    runCommand(PYTHON_COMMAND, '-m', 'venv', directory);
    runCommand(
      join(directory, 'bin', 'pip'),
      'install',
      '--quiet',
      '--no-deps',
      '--no-compile',
      '--only-binary',
      ':all:',
      '-r',
      requirements,
    );
  });
  return join(directory, 'bin');
}

/** Installs a copy of the npm project in the subdirectory `peer`, and returns the copy's directory. */
export function installNpmProject(peer) {
  const source = join(import.meta.dirname, peer);
  const files = readdirSync(source).map((name) => readFileSync(join(source, name)));
  return ensureInstalled(peer, files, (directory) => {
    cpSync(source, directory, { recursive: true });
    runCommand('npm', 'ci', '--prefix', directory, '--no-audit', '--no-fund');
  });
}

export const installCondaPackages = (name, ...args) => ensureInstalled(name, args, () => installFromConda(name, ...args));

export const createPeerEnv = (overrides) => ({
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => INHERITED_VARIABLE_PATTERN.test(name))),
  HF_HUB_DISABLE_TELEMETRY: '1',
  ORT_DISABLE_TELEMETRY: '1',
  ...overrides,
});
