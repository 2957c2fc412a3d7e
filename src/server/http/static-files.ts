import { readdirSync, readFileSync } from 'node:fs';
import { extname } from 'node:path';

const CONSOLE_DIRECTORY = new URL('../../../dist/console/', import.meta.url);

const CONTENT_TYPES: Record<string, string> = {
  '.html': 'text/html; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.svg': 'image/svg+xml',
};

/**
 * The console holds a token and renders untrusted text, so it may load only same-origin files, may not assign strings to HTML sinks, and
 * may not be framed.
 */
const CONTENT_SECURITY_POLICY = [
  "default-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
].join('; ');

function loadStaticFile(relativePath: string, cacheControl: string) {
  const headers = {
    'content-type': CONTENT_TYPES[extname(relativePath)],
    'cache-control': cacheControl,
    'content-security-policy': CONTENT_SECURITY_POLICY,
    'x-content-type-options': 'nosniff',
  };
  return { headers, body: readFileSync(new URL(relativePath, CONSOLE_DIRECTORY)) };
}

let filesByPath: Map<string, ReturnType<typeof loadStaticFile>> | undefined;

/** Returns the console file for a URL path. `path` is only used as a map key, so path traversal is impossible. */
export function getConsoleFile(path: string) {
  filesByPath ??= new Map([
    ['/', loadStaticFile('index.html', 'no-cache')],
    // Asset file names contain a content hash, so they can be cached indefinitely.
    ...readdirSync(new URL('assets', CONSOLE_DIRECTORY)).map(
      (name) => [`/assets/${name}`, loadStaticFile(`assets/${name}`, 'max-age=31536000, immutable')] as const,
    ),
  ]);
  return filesByPath.get(path);
}
