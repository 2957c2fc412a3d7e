// The package's `preinstall` script. It reduces ONNX Runtime to the CPU build for this platform:
// - ONNX Runtime's `postinstall` script downloads CUDA libraries on Linux x64. If the download fails, npm silently removes the optional
//   package, and local models do not load. npm runs every `preinstall` script before any `postinstall` script, so this one can empty it.
// - The package bundles 250 MB of binaries for other platforms.
// package.json installs it under an alias, so an application's own copy of onnxruntime-node is never modified.
// If install scripts are disabled, neither script runs, and the package works unmodified.
import { existsSync, globSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';

const PACKAGE_ALIAS = 'memoryd-onnxruntime';

const searchPaths = createRequire(import.meta.url).resolve.paths(PACKAGE_ALIAS);
const packageDirectory = searchPaths.map((path) => join(path, PACKAGE_ALIAS)).find((path) => existsSync(path));

// It is absent after `npm install --omit=optional`, and on unsupported platforms.
if (packageDirectory) {
  const installScript = join(packageDirectory, 'script', 'install.js');
  // Unlink first: the file may be a hard link into a package manager's shared store.
  rmSync(installScript, { force: true });
  writeFileSync(installScript, '');

  // npm sets these variables for `npm install --os --cpu`.
  const platform = join(process.env.npm_config_os || process.platform, process.env.npm_config_cpu || process.arch);
  for (const binaryDirectory of globSync('bin/napi-*/*/*', { cwd: packageDirectory })) {
    if (!binaryDirectory.endsWith(platform)) rmSync(join(packageDirectory, binaryDirectory), { recursive: true });
  }
}
