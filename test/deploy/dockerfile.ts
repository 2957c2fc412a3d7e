// Executes the Dockerfile's instructions without a container engine. Throws on an unsupported instruction.
import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync, statSync } from 'node:fs';
import { basename, join, posix } from 'node:path';
import { spawnInChroot } from './chroot.js';
import { REPOSITORY_ROOT } from './tools.js';

function readLines(file) {
  const text = readFileSync(join(REPOSITORY_ROOT, file), 'utf8');
  return text.replace(/^#.*/gm, '').replaceAll('\\\n', ' ').split('\n').filter(Boolean);
}

/** Throws unless `path` is in the build context. .dockerignore must exclude `*` and then list the exceptions. */
function resolveContextPath(path) {
  const [first, ...exceptions] = readLines('.dockerignore');
  if (first !== '*' || !exceptions.includes(`!${path}`)) throw new Error(`.dockerignore excludes ${path} from the build context`);
  return join(REPOSITORY_ROOT, path);
}

/** Returns the host's registry, proxy and CA variables, for npm and model downloads, and a mount of its npm cache. */
function getDownloadConfig() {
  const getNpmConfig = (key) => execFileSync('npm', ['config', 'get', key], { encoding: 'utf8', stdio: 'pipe' }).trim();
  const inheritedEnv = Object.entries(process.env).filter(([name]) => /^(NODE_EXTRA_CA_CERTS|SSL_CERT_\w+|(HTTPS?|NO)_PROXY)$/i.test(name));
  return {
    env: { ...Object.fromEntries(inheritedEnv), npm_config_registry: getNpmConfig('registry'), npm_config_prefer_offline: true },
    mounts: [{ from: getNpmConfig('cache'), to: '/root/.npm', writable: true }],
  };
}

/** Builds every stage under `directory`. Returns the last stage's root directory and its runtime configuration. */
export async function replayDockerfile(directory) {
  const downloadConfig = getDownloadConfig();
  const stages = new Map();
  let stage = null;
  const resolveStagePath = (path) => join(stage.root, posix.resolve(stage.workdir, path));

  const instructions = {
    FROM(operands) {
      const [base, , name = 'last'] = operands.split(' ');
      if (!/^node:\d+-\w+-slim$/.test(base)) throw new Error(`unsupported base image: ${base}`);
      stage = { root: join(directory, name), workdir: '/', env: {} };
      stages.set(name, stage);
      for (const path of ['/usr/local/bin', '/tmp']) mkdirSync(resolveStagePath(path), { recursive: true });
    },
    WORKDIR(path) {
      mkdirSync(resolveStagePath(path), { recursive: true });
      stage.workdir = path;
    },
    COPY(operands) {
      const [, from, paths] = /^(?:--from=(\S+) )?(.*)$/.exec(operands);
      const sources = paths.split(' ');
      const target = sources.pop();
      for (const source of sources.map((path) => (from ? join(stages.get(from).root, path) : resolveContextPath(path)))) {
        const name = target.endsWith('/') && statSync(source).isFile() ? basename(source) : '';
        cpSync(source, join(resolveStagePath(target), name), { recursive: true, verbatimSymlinks: true });
      }
    },
    async RUN(script) {
      const env = { HOME: '/root', ...downloadConfig.env, ...stage.env };
      const { code, output } = await spawnInChroot({ ...stage, env, mounts: downloadConfig.mounts, command: ['sh', '-c', script] }).exited;
      if (code !== 0) throw new Error(`RUN ${script}\n${output}`);
    },
    ENV: (pairs) => Object.assign(stage.env, Object.fromEntries(pairs.split(/\s+/).map((pair) => pair.split('=')))),
    USER: (user) => Object.assign(stage, { user }),
    VOLUME: (volume) => Object.assign(stage, { volume }),
    EXPOSE: (ports) => Object.assign(stage, { ports: ports.split(' ').map(Number) }),
    ENTRYPOINT: (json) => Object.assign(stage, { entrypoint: JSON.parse(json) }),
    CMD: (json) => Object.assign(stage, { cmd: JSON.parse(json) }),
  };

  for (const line of readLines('Dockerfile')) {
    const [, name, operands] = /^(\S+) (.*)$/.exec(line);
    if (!instructions[name]) throw new Error(`unsupported Dockerfile instruction: ${name}`);
    await instructions[name](operands);
  }
  return stage;
}
