export default {
  // A relative base lets a reverse proxy serve the console under any path prefix.
  base: './',
  logLevel: 'warn',
  build: {
    outDir: '../../dist/console',
    emptyOutDir: true,
    target: 'esnext',
    // The Content-Security-Policy forbids data: URLs.
    assetsInlineLimit: 0,
    license: { fileName: 'licenses.md' },
  },
};
