import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseProposals, parseRelations } from '../../src/memory/extraction/response-schemas.js';
import { assertProperty, textArbitrary } from './arbitrary-text.js';

const createResponse = (text) => JSON.stringify({ memories: [{ text: `a${text}`, kind: 'event', sources: [1] }] });
/** A bare list is a valid response, so `[]` means that there is nothing to record. */
const isBareEmptyList = (response) => response.replaceAll(/\s/g, '') === '[]';

test('a response that does not match the schema parses to undefined, never to an empty list', () =>
  assertProperty(
    fc.oneof(textArbitrary, fc.json()).filter((response) => !isBareEmptyList(response)),
    (response) => {
      expect([parseProposals(response), parseRelations(response)]).toEqual([undefined, undefined]);
    },
  ));

test('a response truncated at any index parses to undefined', () =>
  assertProperty(textArbitrary, fc.nat(), (text, cutIndex) => {
    const response = createResponse(text);
    expect(parseProposals(response.slice(0, cutIndex % response.length))).toBeUndefined();
  }));

test('reasoning tags and code fences do not change the parsed result', () =>
  assertProperty(textArbitrary, textArbitrary, (text, reasoningText) => {
    const response = createResponse(text);
    expect(parseProposals(response).entries).toHaveLength(1);
    const reasoning = `<think>${reasoningText.replaceAll('</think>', '')}</think>`;
    for (const wrapped of [`\`\`\`json\n${response}\n\`\`\``, reasoning + response])
      expect(parseProposals(wrapped)).toEqual(parseProposals(response));
  }));

test('each entry is either a sanitized single line or counted as malformed', () =>
  assertProperty(
    fc.array(fc.oneof(fc.jsonValue(), fc.record({ text: textArbitrary, kind: fc.constant('event'), sources: fc.array(fc.jsonValue()) }))),
    (memories) => {
      const { entries, malformedCount } = parseProposals(JSON.stringify({ memories })) ?? { entries: [], malformedCount: memories.length };
      expect(entries.length + malformedCount).toBe(memories.length);
      for (const { text } of entries) expect(text).toMatch(/^[^\p{Cc}\p{Cs}\u2028\u2029]{1,600}$/u);
    },
  ));
