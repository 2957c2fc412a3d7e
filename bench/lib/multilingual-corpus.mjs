// Synthetic chat in three languages: real function words between synthetic words whose frequencies follow Zipf's law.
import { crc32 } from 'node:zlib';
import { timestampFromDate } from '../../dist/client/connect.js';
import { detectScript, LANGUAGE_BY_SCRIPT } from '../../dist/core/text/script-detection.js';
import { createSeededRandom } from './corpus.mjs';

const VOCABULARY_SIZE = 20_000;
/** The lowest frequency rank of a synthetic word (rank 1 is the most frequent). The function words have the lower ranks. */
const MIN_WORD_RANK = 30;
/** The number of characters that a query takes from a supplied text. */
const QUERY_LENGTH = 40;
const AUTHORS = ['Mina', 'Omar', 'Priya', 'Lucas', '佐藤', '高橋', '鈴木', '田中', '王伟', '李娜', '张敏', '刘洋'];

const spellingRandom = createSeededRandom(11);
const pickUniform = (items, random) => items[Math.floor(random() * items.length)];
const pickZipf = (items, random, minRank) => items[Math.floor(minRank * ((items.length + minRank) / minRank) ** random()) - minRank];
const generateSpelling = (letters, length) => Array.from({ length }, () => pickZipf(letters, spellingRandom, 10)).join('');

/** Decodes the first `count` level-1 (common) Han characters of `encoding`, which start at row 16 in JIS X 0208 and GB 2312. */
function listCommonHanCharacters(encoding, count) {
  // Each row has 94 characters. The first byte of row 16 is 0xb0, and the second byte starts at 0xa1.
  const bytes = Array.from({ length: count }, (_, i) => [0xb0 + Math.floor(i / 94), 0xa1 + (i % 94)]);
  return [...new TextDecoder(encoding).decode(Uint8Array.from(bytes.flat()))];
}

const [KANJI, HANZI] = [listCommonHanCharacters('euc-jp', 2965), listCommonHanCharacters('gbk', 3755)];
const KATAKANA = [...'ンストルラリクイドタシレロマコプフカアテメバデサナビモキ'];
const SYLLABLES = [...'tnrslmdcpbgvfk'].flatMap((consonant) => [...'aoiu'].map((vowel) => consonant + vowel));
const createVocabulary = (generateWord) => Array.from({ length: VOCABULARY_SIZE }, (_, rank) => generateWord(rank));

export const LANGUAGES = {
  English: {
    words: createVocabulary((rank) => generateSpelling(SYLLABLES, 3 + (rank % 2))),
    functionWords: [' the ', ' ', ' to ', ' and ', ' of ', ' a ', ' in ', ' is ', ' for ', ' that ', ' with ', ', but '],
    sentenceEndings: ['.', '?'],
  },
  Japanese: {
    words: createVocabulary((rank) => (rank % 4 === 0 ? generateSpelling(KATAKANA, 4) : generateSpelling(KANJI, 2))),
    functionWords: ['の', 'に', 'は', 'を', 'が', 'と', 'で', 'して、', 'も', 'から', 'という', 'について'],
    sentenceEndings: ['です。', 'ですか？'],
  },
  Chinese: {
    words: createVocabulary((rank) => generateSpelling(HANZI, rank % 6 === 0 ? 3 : 2)),
    functionWords: ['', '的', '，', '是', '在', '了', '和', '我们', '要', '就', '这个', '可以'],
    sentenceEndings: ['。', '吗？'],
  },
};

/** Returns the texts of `events` that are long enough to yield a query, by language. */
export const groupTextsByLanguage = (events) =>
  Object.groupBy(
    events.map(({ event }) => event.value.text).filter(({ length }) => length >= QUERY_LENGTH),
    (text) => LANGUAGE_BY_SCRIPT[detectScript(text)],
  );

/**
 * Returns a function that generates one message per call, cycling through the languages. Each message has a `query` that matches it.
 * A language in `textsByLanguage` cycles through those texts instead, and numbers them so that none repeats.
 */
export function createMessageGenerator(textsByLanguage = {}) {
  const random = createSeededRandom(20_260_101);
  const languageNames = Object.keys(LANGUAGES);
  let count = 0;
  return ({ time = new Date(), language = languageNames[count % languageNames.length] } = {}) => {
    const { words, functionWords, sentenceEndings } = LANGUAGES[language];
    const generateWord = (_, i) => (i > 0 ? pickZipf(functionWords, random, 1) : '') + pickZipf(words, random, MIN_WORD_RANK);
    const parts = Array.from({ length: 4 + Math.floor(random() ** 2 * 16) }, generateWord);
    const author = pickUniform(AUTHORS, random);
    const texts = textsByLanguage[language];
    const suppliedText = texts?.[Math.floor(count / languageNames.length) % texts.length];
    return {
      ...{ id: `m${count++}`, channel: `channel-${Math.floor(random() * 8)}`, author, authorId: `u${AUTHORS.indexOf(author)}` },
      ...{
        text: suppliedText ? `${suppliedText} (${count})` : parts.join('') + sentenceEndings[0],
        time: timestampFromDate(time),
        language,
        query: (suppliedText?.slice(0, QUERY_LENGTH).toWellFormed() ?? parts.slice(0, 6).join('')) + sentenceEndings[1],
      },
    };
  };
}

export const toMessageEvent = (value) => ({ event: { case: 'message', value } });
export const toSource = ({ channel, id }) => ({ channel, id });

/** Selects one in five messages, by a hash of the text. */
export const yieldsMemory = ({ text }) => crc32(text) % 5 === 0;

/** The mock chat model's extraction script. It depends only on the text, so a rebuild extracts the same memories. */
export const extractMemories = ({ lines }) => lines.filter(yieldsMemory).map(({ n, text }) => ({ text, kind: 'project', sources: [n] }));
