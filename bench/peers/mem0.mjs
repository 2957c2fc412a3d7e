import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { withTempDirectory } from '../lib/embedded-service.mjs';
import { createPeerEnv, installCondaPackages, installVirtualEnvironment } from './install.mjs';
import { toRecallResponse } from './response.mjs';

/** Runs mem0's Python library through mem0_driver.py, which reads one JSON request per line and writes one JSON reply per line. */
export function withMem0({ settings, embedder }, work) {
  const python = join(installVirtualEnvironment('mem0'), 'python');
  // This spaCy model is not on PyPI, and mem0 would download it from GitHub.
  const spacyModel = installCondaPackages('spacy-model', '--no-deps', 'spacy-model-en_core_web_sm=3.8.0');
  return withTempDirectory(async (directory) => {
    const { url, dimension, prefixes } = embedder;
    const child = spawn(python, [join(import.meta.dirname, 'mem0_driver.py'), JSON.stringify({ url, dimension, prefixes })], {
      cwd: directory,
      env: createPeerEnv({ MEM0_TELEMETRY: 'false', MEM0_DIR: directory, FASTEMBED_CACHE_PATH: directory, PYTHONPATH: spacyModel }),
      stdio: ['pipe', 'pipe', 'inherit'],
    });
    const exited = once(child, 'exit');
    const replies = createInterface(child.stdout)[Symbol.asyncIterator]();
    // Ignore EPIPE: if the driver exits, `replies` ends and `callDriver` throws.
    child.stdin.on('error', () => {});

    async function callDriver(method, fields = {}) {
      child.stdin.write(`${JSON.stringify([method, fields])}\n`);
      const { value, done } = await replies.next();
      if (done) throw new Error('its process ended; see its error output above');
      return JSON.parse(value);
    }

    try {
      return await work({
        description: await callDriver('describe'),
        store: ({ messages }) => callDriver('store', { messages }),
        search: async (workspace, { question }) => toRecallResponse(await callDriver('search', { question }), workspace, settings),
      });
    } finally {
      child.stdin.end();
      await exited;
    }
  });
}
