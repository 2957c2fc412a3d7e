import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { createTestDirectory } from './backend.js';

/** Creates a self-signed certificate for `host` and 127.0.0.1. It can serve as CA, server and client certificate. */
export function createTestCertificate(host = 'localhost') {
  const directory = createTestDirectory();
  const [cert, key] = [join(directory, 'cert.pem'), join(directory, 'key.pem')];
  const subjectArgs = ['-subj', `/CN=${host}`, '-addext', `subjectAltName=DNS:${host},IP:127.0.0.1`];
  execFileSync('openssl', ['req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-days', '1', ...subjectArgs, '-out', cert, '-keyout', key], {
    stdio: 'ignore',
  });
  return { cert, key };
}
