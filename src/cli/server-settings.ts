import { readSettings, type Settings } from '../infra/config/settings.js';
import { printNotice } from './terminal/output.js';

/** Reads the settings of a server, and prints a warning for each unknown variable. */
export function loadSettings(env: NodeJS.ProcessEnv): Settings {
  const { settings, warnings } = readSettings(env);
  for (const warning of warnings) printNotice(`memoryd: ${warning}`);
  return settings;
}
