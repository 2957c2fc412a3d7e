import { closest } from 'fastest-levenshtein';
import type { z } from 'zod';
import { ServiceError } from '../../core/api/errors.js';
import { DAY } from '../../core/util/time.js';
import { modelGroupSchema, settingsSchema } from './schema.js';

export type ModelGroupSettings = z.infer<typeof modelGroupSchema> & { name: string };
export type Settings = z.infer<typeof settingsSchema> & { groups: Map<string, ModelGroupSettings> };

const ENV_PREFIX = 'MEMORY_';
const GROUP_FIELDS = Object.keys(modelGroupSchema.shape);
const GROUP_VARIABLE_PATTERN = new RegExp(`^MODEL_GROUP_(\\w+?)_(${GROUP_FIELDS.join('|')})$`);

const createSettingError = (settingName: string, problem: string) =>
  new ServiceError('INVALID_SETTING', `${ENV_PREFIX}${settingName} ${problem}`);

function parseSettings<Schema extends z.ZodType>(schema: Schema, values: object, settingNamePrefix = ''): z.infer<Schema> {
  const result = schema.safeParse(values);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  throw createSettingError(settingNamePrefix + String(issue?.path[0]), issue?.message ?? 'is invalid');
}

function findClosestSettingName(unknownName: string): string {
  const groupPrefix = /^MODEL_GROUP_[^_]+_/.exec(unknownName)?.[0];
  return closest(unknownName, groupPrefix ? GROUP_FIELDS.map((field) => groupPrefix + field) : Object.keys(settingsSchema.shape));
}

function checkGroupNames(settings: Settings): void {
  const assertGroupExists = (settingName: string, groupName: string | undefined, ...builtInNames: string[]) => {
    if (groupName === undefined || builtInNames.includes(groupName) || settings.groups.has(groupName)) return;
    const variablePrefix = `${ENV_PREFIX}MODEL_GROUP_${groupName.toUpperCase()}`;
    throw createSettingError(
      settingName,
      `names the group "${groupName}", which is not defined: set ${variablePrefix}_BASE_URL and ${variablePrefix}_MODEL`,
    );
  };
  assertGroupExists('EMBEDDING_MODEL_GROUP', settings.EMBEDDING_MODEL_GROUP, 'local', 'none');
  assertGroupExists('RERANK_MODEL_GROUP', settings.RERANK_MODEL_GROUP, 'local', 'none');
  assertGroupExists('REWRITE_MODEL_GROUP', settings.REWRITE_MODEL_GROUP, 'none');
  assertGroupExists('CONSOLIDATION_MODEL_GROUP', settings.CONSOLIDATION_MODEL_GROUP);
  for (const group of settings.groups.values()) assertGroupExists(`MODEL_GROUP_${group.name.toUpperCase()}_FALLBACK`, group.FALLBACK);
}

/**
 * Parses the MEMORY_* variables in `env`. An empty variable counts as unset. Errors name the setting but never include its value, which may
 * be a secret.
 */
export function readSettings(env: Record<string, string | undefined>): { settings: Settings; warnings: string[] } {
  const topLevelValues: Record<string, string> = {};
  const valuesByGroup = new Map<string, Record<string, string>>();
  const warnings: string[] = [];

  for (const [variable, value] of Object.entries(env)) {
    if (!variable.startsWith(ENV_PREFIX) || !value?.trim()) continue;
    const settingName = variable.slice(ENV_PREFIX.length);
    const [, groupName, field] = GROUP_VARIABLE_PATTERN.exec(settingName) ?? [];
    if (groupName && field) valuesByGroup.set(groupName.toLowerCase(), { ...valuesByGroup.get(groupName.toLowerCase()), [field]: value });
    else if (Object.hasOwn(settingsSchema.shape, settingName)) topLevelValues[settingName] = value;
    else warnings.push(`${variable} is not a setting and is ignored; the nearest is ${ENV_PREFIX}${findClosestSettingName(settingName)}`);
  }

  const settings: Settings = { ...parseSettings(settingsSchema, topLevelValues), groups: new Map() };
  for (const [name, values] of valuesByGroup) {
    settings.groups.set(name, { name, ...parseSettings(modelGroupSchema, values, `MODEL_GROUP_${name.toUpperCase()}_`) });
  }
  checkGroupNames(settings);
  if (!settings.TLS_CERT_FILE !== !settings.TLS_KEY_FILE)
    throw createSettingError('TLS_CERT_FILE', `and ${ENV_PREFIX}TLS_KEY_FILE must be set together`);
  return { settings, warnings };
}

/** Start of the lookback window, in epoch milliseconds. Older messages are consolidated only on request. */
export const getLookbackStart = (settings: Settings, now: number) => now - settings.REBUILD_LOOKBACK_DAYS * DAY;

/**
 * Start of the retention period, in epoch milliseconds, or 0 if RETENTION_DAYS is unset. Older messages are deleted, and skipped on ingest.
 */
export const getRetentionStart = ({ RETENTION_DAYS }: Settings, now: number) => (RETENTION_DAYS ? now - RETENTION_DAYS * DAY : 0);
