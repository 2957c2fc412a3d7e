// Bundles the CLI, because resolving and compiling hundreds of modules dominates its startup time.
import { dirname, join, posix, relative, sep } from 'node:path';

const SOURCE_DIRECTORY = dirname(import.meta.dirname);
/** The modules that run a server are loaded from the compiler's output, with their native dependencies. */
const UNBUNDLED_MODULE_PATTERN = /\/(?:server\/app|server-settings|temporary-server|eval\/evaluate-\w+)\.js$/;

/** Returns the path from the bundle's directory to the compiler's output for `sourcePath`. */
const getCompiledPath = (sourcePath) => posix.join('../..', ...relative(SOURCE_DIRECTORY, sourcePath).split(sep)).replace(/\.ts$/, '.js');

const compiledModulesPlugin = {
  name: 'compiled-modules',
  enforce: 'pre',
  resolveId: {
    filter: { id: UNBUNDLED_MODULE_PATTERN },
    handler: (specifier, importer) => ({ id: getCompiledPath(join(dirname(importer), specifier)), external: true }),
  },
  // A bundled module keeps the URL of its compiled file, so that paths relative to it stay valid.
  transform: {
    filter: { id: /\.ts$/, code: 'import.meta.url' },
    handler: (code, id) => code.replaceAll('import.meta.url', `new URL('${getCompiledPath(id)}', import.meta.url).href`),
  },
};

const getShimSpecifier = (name) => JSON.stringify(join(import.meta.dirname, 'bundle-shims', name));

/** Replaces the dependencies of Connect that are slow to load. The CLI uses only HTTP/1.1, so node:http2 is omitted. */
const connectShimsPlugin = {
  name: 'connect-shims',
  transform: {
    filter: { id: /\/node_modules\/@connectrpc\//, code: ['new Headers(', 'node:https', 'node:http2'] },
    handler: (code) =>
      `import { Headers } from ${getShimSpecifier('headers.ts')};\n${code}`
        .replace('"node:https"', () => getShimSpecifier('https.ts'))
        .replace('import * as http2 from "node:http2";', 'const http2 = {};'),
  },
};

export default {
  logLevel: 'warn',
  plugins: [compiledModulesPlugin, connectShimsPlugin],
  ssr: { noExternal: true },
  build: {
    ssr: 'program.ts',
    outDir: '../../dist/cli/bundle',
    emptyOutDir: true,
    target: 'esnext',
    license: { fileName: 'licenses.md' },
    rolldownOptions: {
      // CommonJS, because an ESM import of a built-in module evaluates its lazy exports: node:http would load undici.
      output: { format: 'cjs', entryFileNames: '[name].cjs', chunkFileNames: '[name].cjs' },
    },
  },
};
