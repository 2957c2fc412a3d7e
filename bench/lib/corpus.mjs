import { readFileSync } from 'node:fs';
import { timestampFromDate } from '../../dist/client/connect.js';

const SYLLABLES = [...'bdfgkmnprstvz'].flatMap((consonant) => [...'aiou'].map((vowel) => consonant + vowel));
const VOCABULARY_SIZE = 30_000;
/** The lowest frequency rank generated (rank 1 is the most frequent word). Lower ranks would be stop words, which are not indexed. */
const MIN_WORD_RANK = 30;
const QUERY_WORD_COUNT = 8;
const QUERY_SAMPLE_COUNT = 20_000;
const [CHANNEL_COUNT, AUTHOR_COUNT] = [8, 40];
const MESSAGE_INTERVAL_MS = 30_000;

/** Returns a Lehmer (MINSTD) generator of numbers between 0 and 1. */
export function createSeededRandom(seed) {
  let state = seed;
  return () => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2_147_483_647;
  };
}

/** Generates `count` messages from synthetic words whose frequencies follow Zipf's law. */
function generateMessages(count) {
  const random = createSeededRandom(count);
  const pickIndex = (limit) => Math.floor(random() * limit);
  const generateWord = () => {
    const rank = Math.floor(MIN_WORD_RANK * (VOCABULARY_SIZE / MIN_WORD_RANK) ** random());
    // Spells `rank` as three digits, with one syllable per digit.
    const base = SYLLABLES.length;
    return [1, base, base ** 2].map((divisor) => SYLLABLES[Math.floor(rank / divisor) % base]).join('');
  };
  return Array.from({ length: count }, (_, i) => ({
    channel: `channel-${pickIndex(CHANNEL_COUNT)}`,
    author: `Member${pickIndex(AUTHOR_COUNT)}`,
    text: `${Array.from({ length: 3 + pickIndex(18) }, generateWord).join(' ')}.`,
    time: Date.UTC(2026, 0, 1) + i * MESSAGE_INTERVAL_MS,
  }));
}

/**
 * Returns up to `count` events with distinct texts, and up to 20,000 distinct queries sampled from those texts.
 * `file` is optional JSON Lines in the `memoryd ingest` format; without it, the messages are generated.
 */
export function createCorpus(count, file) {
  const allRows = file ? readFileSync(file, 'utf8').trim().split('\n').map(JSON.parse) : generateMessages(count);
  const rows = [...new Map(allRows.map((row) => [row.text, row])).values()].slice(0, count);
  const random = createSeededRandom(7);
  const sampleQuery = () => {
    const { text } = rows[Math.floor(random() * rows.length)];
    // Chinese and Japanese text has no spaces, so it is split into pieces of up to two characters.
    const words = text.match(/[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]{1,2}|\S+\s*/gu) ?? [];
    const start = Math.floor(random() * Math.max(1, words.length - QUERY_WORD_COUNT / 2));
    return `${words
      .slice(start, start + QUERY_WORD_COUNT)
      .join('')
      .trim()}?`;
  };
  return {
    events: rows.map(({ channel, author, text, time }, i) => ({
      event: { case: 'message', value: { id: `m${i}`, channel, author, text, time: timestampFromDate(new Date(time)) } },
    })),
    queries: [...new Set(Array.from({ length: QUERY_SAMPLE_COUNT }, sampleQuery))],
  };
}
