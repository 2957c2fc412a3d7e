import { language } from '../preferences.js';
import { en } from './en.js';
import { ja } from './ja.js';
import { zh } from './zh.js';

/** UI strings in the selected language. */
export const t = { en, ja, zh }[language];

/** Returns the label of a `key` that the service sent, or `fallback` if this version of the console has none. */
export const translate = (labels: Record<string, string>, key: string, fallback = key) =>
  (Object.hasOwn(labels, key) && labels[key]) || fallback;
