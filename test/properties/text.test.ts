import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { splitPassages } from '../../src/core/text/passages.js';
import { sanitizeText, truncateText } from '../../src/core/text/strings.js';
import { createTermMatcher } from '../../src/core/text/term-matcher.js';
import { analyzeQuery, extractDocumentTerms } from '../../src/core/text/tokenizer.js';
import { assertProperty, textArbitrary } from './arbitrary-text.js';

test('every term is a single well-formed token for both search backends', () =>
  assertProperty(textArbitrary, (text) => {
    for (const term of extractDocumentTerms(text)) {
      expect(term).toMatch(/^(?:[a-z0-9_./:@+#-]|[^\p{ASCII}\s])+$/u);
      expect(term.isWellFormed()).toBe(true);
    }
  }));

test('the query terms of a text are a subset of its document terms', () =>
  assertProperty(textArbitrary, (text) => {
    expect(extractDocumentTerms(text)).toEqual(expect.arrayContaining(analyzeQuery(text).terms));
  }));

test('terms do not depend on the Unicode normalization form', () =>
  assertProperty(textArbitrary, (text) => {
    expect(extractDocumentTerms(text.normalize('NFD'))).toEqual(extractDocumentTerms(text));
  }));

test('passages are at most 1,000 bytes, are well-formed, and omit only whitespace', () =>
  assertProperty(textArbitrary, fc.integer({ min: 1, max: 20 }), (part, repeatCount) => {
    const text = part.repeat(repeatCount);
    const passageTexts = splitPassages(text).map(({ start, end }) => text.slice(start, end));
    expect(passageTexts.filter((piece) => Buffer.byteLength(piece) > 1000 || !piece.isWellFormed())).toEqual([]);
    expect(passageTexts.join('').replace(/\s/g, '')).toBe(text.replace(/\s/g, ''));
  }));

test('truncateText returns a well-formed prefix within maxLength', () =>
  assertProperty(textArbitrary, fc.nat(80), (text, max) => {
    const truncated = truncateText(text, max);
    expect([...truncated].length).toBeLessThanOrEqual(max);
    expect(truncated.isWellFormed() && text.startsWith(truncated.replace(/…$/, ''))).toBe(true);
  }));

test('sanitizeText returns well-formed text without NUL for any code units', () =>
  assertProperty(fc.array(fc.oneof(fc.nat(0xffff), fc.constantFrom(0, 0xd800, 0xdc00))), (units) => {
    const text = sanitizeText(String.fromCharCode(...units));
    expect(text.isWellFormed() && !text.includes('\0')).toBe(true);
  }));

test('createTermMatcher agrees with extractDocumentTerms', () =>
  assertProperty(fc.tuple(textArbitrary, textArbitrary), ([text, other]) => {
    const queryTerms = [...extractDocumentTerms(other), ...extractDocumentTerms(text).filter((_, i) => i % 2)];
    expect(createTermMatcher(queryTerms)(text)).toEqual(new Set(extractDocumentTerms(text)).intersection(new Set(queryTerms)));
  }));

test('createTermMatcher finds a word by its stem, for regular and irregular forms', () => {
  const endings = fc.constantFrom('', 's', 'ies', 'sses', 'ed', 'eed', 'ing', 'y', 'ying', 'ational', 'iviti', 'alize', 'ement', 'e');
  const regular = fc.tuple(fc.stringMatching(/^[A-Za-z][a-z]{0,3}$/), endings).map((parts) => parts.join(''));
  return assertProperty(fc.oneof(regular, fc.constantFrom('went', 'Ate', 'children', 'bought')), (word) => {
    expect([...createTermMatcher(extractDocumentTerms(word))(word)]).toEqual(extractDocumentTerms(word));
  });
});
