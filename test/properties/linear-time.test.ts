// Each input is so long that a quadratic algorithm would exceed the test timeout.
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { escapeContextTags, stripContextBlocks } from '../../src/core/text/context-tags.js';
import { findFirstPassage, splitPassages } from '../../src/core/text/passages.js';
import { maskSecretsInTexts } from '../../src/core/text/secret-masking.js';
import { countCodePoints, normalizeForComparison, truncateText } from '../../src/core/text/strings.js';
import { containsSubstring } from '../../src/core/text/substring-search.js';
import { extractDocumentTerms } from '../../src/core/text/tokenizer.js';
import { normalizeUnicode } from '../../src/core/text/unicode-normalization.js';
import { createExcerpt } from '../../src/services/recall/response/excerpt.js';
import { ADVERSARIAL_TEXTS, createAdversarialText } from '../support/adversarial-texts.mjs';
import { assertProperty, textArbitrary } from './arbitrary-text.js';

const LENGTH = 1_000_000;

test.each(['marks', 'halfwidth-marks'])('normalizes a letter with a million %s', (name) => {
  const text = `${createAdversarialText(name, LENGTH)} Needle`;
  expect(normalizeForComparison(text).endsWith(' needle')).toBe(true);
  expect(extractDocumentTerms(text).at(-1)).toBe('needl');
});

test('scans 200,000 lines that each open a context block', () => {
  const text = '<memory>\n- 2024-01-01 '.repeat(200_000);
  expect(stripContextBlocks(text) === text).toBe(true);
});

test('escapes a tag after a long run of spaces', () => {
  expect(escapeContextTags(`<${' '.repeat(LENGTH)}x </memory>`).slice(-11)).toBe('x ‹/memory>');
});

test('finds the excerpt of a text with 300,000 sentences', () => {
  const excerpt = createExcerpt(`${'xy. '.repeat(300_000)}needle`, new Set(['needl']), 600_000);
  expect(excerpt === `…${'xy. '.repeat(149_998)}needle`).toBe(true);
});

test('searches a repetitive text for a long substring', () => {
  const substring = `${'a'.repeat(1000)}b${'a'.repeat(LENGTH)}`;
  expect(containsSubstring('a'.repeat(3 * LENGTH), substring)).toBe(false);
  expect(containsSubstring('a'.repeat(2 * LENGTH) + substring, substring)).toBe(true);
});

test('masks a secret after each adversarial text, and keeps the order of the texts', async () => {
  const names = Object.keys(ADVERSARIAL_TEXTS);
  const maskedTexts = await maskSecretsInTexts(names.map((name) => `${createAdversarialText(name, 30_000)} ${name} ftp://a:hunter22@b`));
  expect(maskedTexts.map((text) => text.split(' ').slice(-2).join(' '))).toEqual(names.map((name) => `${name} ftp://a:********@b`));
});

test('every text function handles a long repetition of a random unit', () => {
  const tokenArbitrary = fc.constantFrom(...Object.values(ADVERSARIAL_TEXTS).flatMap(([, unit]) => unit.slice(0, 22).toWellFormed()));
  const unitArbitrary = fc.array(tokenArbitrary, { minLength: 1, maxLength: 2 }).map((tokens) => tokens.join(''));
  const property = fc.property(unitArbitrary, (unit) => {
    const text = `${unit.repeat(Math.ceil(200_000 / unit.length))}\nneedle`;
    expect(stripContextBlocks(text).length).toBe(text.length);
    expect(extractDocumentTerms(text).at(-1)).toBe('needl');
    expect(normalizeForComparison(text).endsWith('needle')).toBe(true);
    expect(splitPassages(text).at(-1).end).toBe(text.length);
    expect(countCodePoints(truncateText(text, 50_000))).toBeLessThanOrEqual(50_000);
  });
  fc.assert(property, { seed: 20_270_108, numRuns: 20 });
});

test('normalizeUnicode agrees with String.prototype.normalize on text with short runs of marks', () =>
  assertProperty(textArbitrary, fc.constantFrom('NFC', 'NFD', 'NFKC', 'NFKD'), (text, form) => {
    expect(normalizeUnicode(text, form)).toBe(text.normalize(form));
  }));

test('findFirstPassage agrees with splitPassages', () =>
  assertProperty(fc.nat(3000), textArbitrary, fc.integer({ min: 1, max: 20 }), (spaceCount, part, repeatCount) => {
    const text = ' '.repeat(spaceCount) + part.repeat(repeatCount);
    expect(findFirstPassage(text)).toEqual(splitPassages(text)[0]);
  }));

test('containsSubstring agrees with String.prototype.includes', () => {
  const createArbitrary = (maxLength) =>
    fc.array(fc.constantFrom('a', 'b', 'a'.repeat(130), 'ab'.repeat(70)), { maxLength, size: 'max' }).map((parts) => parts.join(''));
  assertProperty(createArbitrary(40), createArbitrary(5), (text, substring) => {
    expect(containsSubstring(text, substring)).toBe(text.includes(substring));
  });
});
