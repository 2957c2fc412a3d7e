import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { withTempDirectory } from '../lib/embedded-service.mjs';
import { createPeerEnv, installNpmProject } from './install.mjs';

/** Runs mem0's npm package in a child process, on `weaviate` if given and otherwise on mem0's embedded store. */
export function withNpmMem0({ embedder, weaviate }, work) {
  const driver = join(installNpmProject('mem0-npm'), 'driver.mjs');
  return withTempDirectory(async (directory) => {
    const child = fork(driver, [JSON.stringify({ embedder, weaviate })], {
      cwd: directory,
      env: createPeerEnv({ MEM0_TELEMETRY: 'false', MEM0_DIR: directory }),
      execArgv: [],
    });
    const pendingCalls = new Map();
    const EXITED_MESSAGE = "mem0's process ended; see its error output above";
    const exited = once(child, 'exit').then(() => {
      for (const { reject } of pendingCalls.values()) reject(new Error(EXITED_MESSAGE));
    });
    child.on('message', ({ id, result, error }) => {
      const { resolve, reject } = pendingCalls.get(id);
      pendingCalls.delete(id);
      if (error === undefined) resolve(result);
      else reject(new Error(`mem0: ${error}`));
    });

    let lastId = 0;
    const callDriver = (method, argument) =>
      new Promise((resolve, reject) => {
        pendingCalls.set(++lastId, { resolve, reject });
        child.send({ id: lastId, method, argument }, (error) => error && reject(new Error(EXITED_MESSAGE)));
      });

    try {
      return await work({
        description: await callDriver('describe'),
        store: (messages) => callDriver('store', messages),
        search: (query) => callDriver('search', query),
      });
    } finally {
      if (child.connected) child.disconnect();
      await exited;
    }
  });
}
