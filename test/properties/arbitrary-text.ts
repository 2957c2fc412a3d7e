import * as fc from 'fast-check';

const SPECIAL_STRINGS = [
  ...['<memory>', '</memory>', '\n- 2024-01-01 x: ', '\n', '\r', '\u2028', '\u0085', '\0', ' ', '. ', '。'],
  ...['認証', '猫', 'ｶﾞ', 'ＪＷＴ', '𠮷', '👨‍👩‍👧', 'e\u0301', '/src/a.ts', 'C++', "it's", '"', '{', '}', '```', '</think>'],
];

/** Generates well-formed Unicode text with many strings that are special to the parsers, the tokenizer or the context block. */
export const textArbitrary = fc
  .array(fc.oneof(fc.string({ unit: 'binary' }), fc.string({ unit: 'grapheme' }), fc.lorem(), fc.constantFrom(...SPECIAL_STRINGS)), {
    maxLength: 40,
    size: 'medium',
  })
  .map((parts) => parts.join(''));

const PROPERTY_OPTIONS = { seed: 20_270_104, numRuns: 1000 };

export const assertProperty = (...args) => fc.assert(fc.property(...args), PROPERTY_OPTIONS);
export const assertAsyncProperty = (...args) => fc.assert(fc.asyncProperty(...args), PROPERTY_OPTIONS);
