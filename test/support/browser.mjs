import { delimiter } from 'node:path';
import { chromium } from 'playwright-core';
import { findProgram, listChromiumLibraryDirectories } from './servers/programs.mjs';

const OFFLINE_FLAGS = [
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--disable-quic',
  '--no-first-run',
];
const LOOPBACK_ONLY_FLAG = '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost';

/** Launches Chromium with name resolution restricted to loopback. The caller must close it. */
export const startBrowser = () =>
  chromium.launch({
    executablePath: findProgram('chromium'),
    env: { ...process.env, LD_LIBRARY_PATH: listChromiumLibraryDirectories().join(delimiter) },
    args: [...OFFLINE_FLAGS, LOOPBACK_ONLY_FLAG, '--disable-gpu'],
  });
