// Labels that specify which statements a conversation's memories must and must not contain.
import { z } from 'zod';
import { collapseWhitespace } from '../../core/text/strings.js';
import { stringOrNumberSchema } from './datasets.js';

const CJK_CHARACTER_PATTERN = String.raw`[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}ー]`;
const SPACE_BESIDE_CJK_PATTERN = new RegExp(` (?=${CJK_CHARACTER_PATTERN})|(?<=${CJK_CHARACTER_PATTERN}) `, 'gu');

/** Normalizes what varies between models: character width, case, apostrophes, thousands separators, and spaces next to CJK characters. */
const normalizeText = (text: string) =>
  collapseWhitespace(text.normalize('NFKC').toLowerCase())
    .replaceAll('’', "'")
    .replace(/(?<=\d),(?=\d{3})/g, '')
    .replace(SPACE_BESIDE_CJK_PATTERN, '');

/** Builds a regular expression for `phrase` that does not match inside a longer Latin word or number. A trailing `*` allows any suffix. */
function toPhrasePattern(phrase: string): string {
  const getBoundaryClass = (character = '') => (/\d/.test(character) ? String.raw`\d` : /[a-z]/.test(character) ? '[a-z]' : '[]');
  return `(?<!${getBoundaryClass(phrase[0])})${RegExp.escape(phrase.replace(/\*$/, ''))}(?!${getBoundaryClass(phrase.at(-1))})`;
}

const alternativesSchema = stringOrNumberSchema
  .transform((choices) => choices.normalize('NFKC').split('|').map(normalizeText))
  .refine((phrases) => phrases.every((phrase) => /[^*]/.test(phrase)), 'has an empty phrase, which would match everything')
  .transform((phrases) => new RegExp(phrases.map(toPhrasePattern).join('|')));

// Unknown keys are rejected, because a misspelled `unless` would silently change the score.
const statementLabelSchema = z.strictObject({
  workspace: stringOrNumberSchema,
  type: z.enum(['fact', 'stale', 'false']),
  says: z.string(),
  match: z.array(alternativesSchema).min(1),
  unless: alternativesSchema.nullish(),
});
/** A `chatter` label lists messages with no information to extract. A memory that cites only such messages is an error. */
const chatterLabelSchema = z.strictObject({
  workspace: stringOrNumberSchema,
  type: z.literal('chatter'),
  messages: z.array(stringOrNumberSchema).min(1),
});

export const labelSchema = z.discriminatedUnion('type', [statementLabelSchema, chatterLabelSchema], {
  error: 'must be fact, stale, false or chatter',
});
export type Label = z.infer<typeof labelSchema>;
export type StatementLabel = z.infer<typeof statementLabelSchema>;

export function matchesLabel(text: string, { match, unless }: StatementLabel): boolean {
  const normalizedText = normalizeText(text);
  return match.every((phrases) => phrases.test(normalizedText)) && !unless?.test(normalizedText);
}
