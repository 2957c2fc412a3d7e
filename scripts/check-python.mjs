// Lints all Python code with Ruff, and type-checks the client's source with mypy. With --write, formats the code first.
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { findProgram } from '../test/support/servers/programs.mjs';

const ENVIRONMENT_DIRECTORY = join(import.meta.dirname, '../node_modules/.cache/python');
const PACKAGE_DIRECTORY = join(import.meta.dirname, '../packages/python');

function runCommand(command, args, cwd = join(import.meta.dirname, '..')) {
  const { status, error } = spawnSync(command, args, { cwd, stdio: 'inherit' });
  if (error) throw error;
  if (status !== 0) process.exit(1);
}

const getToolPath = (name) => join(ENVIRONMENT_DIRECTORY, 'bin', name);

runCommand('python3', ['-m', 'venv', '--without-pip', ENVIRONMENT_DIRECTORY]);
// Building the package generates the code that mypy reads.
const requirements = ['--reinstall-package', 'memoryd-client', '.', '--group', 'check'];
runCommand(findProgram('uv'), ['pip', 'install', '--quiet', '--python', getToolPath('python'), ...requirements], PACKAGE_DIRECTORY);
if (process.argv.includes('--write')) runCommand(getToolPath('ruff'), ['format']);
runCommand(getToolPath('ruff'), ['format', '--check']);
runCommand(getToolPath('ruff'), ['check']);
runCommand(getToolPath('mypy'), ['--cache-dir', join(ENVIRONMENT_DIRECTORY, 'mypy')], PACKAGE_DIRECTORY);
