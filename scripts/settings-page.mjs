// Generates the tables of docs/settings.md from the settings schema. With --check, fails if they are out of date.
import { readFileSync, writeFileSync } from 'node:fs';
import { z } from 'zod';
import { modelGroupSchema, SECTIONS } from '../dist/infra/config/schema.js';

const PAGE_URL = new URL('../docs/settings.md', import.meta.url);
const shapes = { ...SECTIONS, group: modelGroupSchema.shape };

const formatCode = (value) => `\`${typeof value === 'string' ? value : JSON.stringify(value)}\``;

function formatRow([name, schema]) {
  const jsonSchema = z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' });
  const { description, whenUnset, minimum, maximum, enum: choices } = jsonSchema;
  if (!description) throw new Error(`the setting ${name} has no description`);
  const defaultValue = whenUnset ? undefined : schema.parse(undefined);
  const bounds = maximum < Number.MAX_SAFE_INTEGER ? `From ${minimum} to ${maximum.toLocaleString('en')}.` : '';
  const fullDescription = [description, bounds, choices ? `One of ${choices.map(formatCode).join(', ')}.` : '']
    .join(' ')
    .trim()
    .replace(/ +/g, ' ');
  // Abbreviates a model's 40-digit revision hash to keep the column narrow.
  const defaultCell =
    defaultValue === undefined || defaultValue.length === 0 ? '' : formatCode(defaultValue).replace(/(@\w{7})\w{33}/, '$1…');
  return `| ${formatCode(name)} | ${whenUnset ?? defaultCell} | ${fullDescription} |\n`;
}

const currentPage = readFileSync(PAGE_URL, 'utf8');
const updatedPage = Object.entries(shapes).reduce((text, [section, shape]) => {
  const sectionPattern = new RegExp(`(?<=<!-- generated: ${section} -->\n).*?(?=<!-- end -->)`, 's');
  if (!sectionPattern.test(text)) throw new Error(`docs/settings.md has no "generated: ${section}" marker`);
  return text.replace(
    sectionPattern,
    () => `\n| Name | Default | Meaning |\n| --- | --- | --- |\n${Object.entries(shape).map(formatRow).join('')}\n`,
  );
}, currentPage);

if (!process.argv.includes('--check')) writeFileSync(PAGE_URL, updatedPage);
else if (updatedPage !== currentPage) throw new Error('docs/settings.md is out of date: run `npm run generate`');
