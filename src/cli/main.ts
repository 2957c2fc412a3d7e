#!/usr/bin/env node
// Runs the bundle of program.ts, which vite.config.js describes. An `import` of a built-in module would evaluate its lazy exports.
const { readFileSync, renameSync, statSync, writeFileSync } = process.getBuiltinModule('node:fs');
const Module = process.getBuiltinModule('node:module');
const { homedir } = process.getBuiltinModule('node:os');
const { dirname, join } = process.getBuiltinModule('node:path');
const { Script } = process.getBuiltinModule('node:vm');

const BUNDLE_PATH = join(import.meta.dirname, 'bundle', 'program.cjs');

/** The caches are optional: the home directory may be missing or read-only. */
function ignoreErrors<T>(callback: () => T): T | undefined {
  try {
    return callback();
  } catch {
    return undefined;
  }
}

/**
 * Node's compile cache omits functions that are compiled on their first call, which takes a tenth of a hook's time. So the bundle has its
 * own cache, which is saved after a successful `recall` or hook, and then includes the functions that make an RPC.
 */
function compileBundle(cacheDirectory: string | undefined) {
  const source = `(function (exports, require, module, __filename, __dirname) {${readFileSync(BUNDLE_PATH, 'utf8')}\n})`;
  const cachePath = cacheDirectory && join(cacheDirectory, 'memoryd-bundle');
  // V8 compares only the length of the source, so the cache starts with the identity of the bundle's file.
  const { ino, ctimeMs } = statSync(BUNDLE_PATH);
  const header = Buffer.from(`${ino} ${ctimeMs}\n`);
  const content = cachePath ? ignoreErrors(() => readFileSync(cachePath)) : undefined;
  const cachedData = content?.subarray(0, header.length).equals(header) ? content.subarray(header.length) : undefined;
  const script = new Script(source, { filename: BUNDLE_PATH, cachedData });
  const [command, subcommand] = process.argv.slice(2);
  const isRepresentative = (command === 'recall' || (command === 'mcp' && subcommand === 'hook')) && !process.argv.includes('--help');
  if (!cachePath || !isRepresentative || script.cachedDataRejected === false) return script;

  const saveCache = () => {
    const temporaryPath = `${cachePath}.${process.pid}`;
    writeFileSync(temporaryPath, Buffer.concat([header, script.createCachedData()]), { mode: 0o600 });
    renameSync(temporaryPath, cachePath);
  };
  process.once('exit', (exitCode) => exitCode === 0 && ignoreErrors(saveCache));
  return script;
}

// Not the default directory, which is in the shared temporary directory, where another user could replace the cached code.
ignoreErrors(() => Module.enableCompileCache(join(homedir(), '.cache', 'memoryd', 'compile-cache')));

// The bundle is registered as a loaded module, because its other chunks require it.
const requireFromBundle = Module.createRequire(BUNDLE_PATH);
const bundle = Object.assign(new Module(BUNDLE_PATH), { loaded: true });
requireFromBundle.cache[BUNDLE_PATH] = bundle;
compileBundle(Module.getCompileCacheDir()).runInThisContext()(bundle.exports, requireFromBundle, bundle, BUNDLE_PATH, dirname(BUNDLE_PATH));
