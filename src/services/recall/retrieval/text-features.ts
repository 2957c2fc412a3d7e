import { CHANGE_PATTERN } from '../../../core/text/change-phrases.js';
import { splitSentences } from '../../../core/text/passages.js';
import { detectScript } from '../../../core/text/script-detection.js';
import { isQuestion } from '../../../core/text/strings.js';
import { extractDocumentTerms } from '../../../core/text/tokenizer.js';

/** Returns the share of the characters of `text` that are in questions. */
const computeQuestionShare = (text: string): number =>
  splitSentences(text).reduce((sum, { start, end }) => sum + (isQuestion(text.slice(start, end)) ? end - start : 0), 0) / text.length;

function computeTextStatistics(text: string) {
  const hasQuestion = isQuestion(text);
  return {
    hasQuestion,
    questionShare: hasQuestion ? computeQuestionShare(text) : 0,
    byteCount: Buffer.byteLength(text),
    hasNumber: /\d/.test(text),
    script: detectScript(text),
  };
}

/** Query-independent properties of a candidate's text, each computed on first use. Those of a cached message serve later requests too. */
export class TextFeatures {
  #statistics: ReturnType<typeof computeTextStatistics> | undefined;
  #hasChangeWording: boolean | undefined;
  #matchCount = 0;
  /** Each term between two newlines, which takes far less memory than a Set. */
  #joinedTerms = '';

  constructor(readonly text: string) {}

  get statistics(): ReturnType<typeof computeTextStatistics> {
    this.#statistics ??= computeTextStatistics(this.text);
    return this.#statistics;
  }

  get hasChangeWording(): boolean {
    this.#hasChangeWording ??= this.text.search(CHANGE_PATTERN) >= 0;
    return this.#hasChangeWording;
  }

  /** Returns those of `terms` that the text has. `matchTerms` finds them faster than all terms are extracted, so it serves the first call. */
  findTerms(terms: string[], matchTerms: (text: string) => Set<string>): Set<string> {
    if (this.#matchCount++ === 0) return matchTerms(this.text);
    this.#joinedTerms ||= ['', ...new Set(extractDocumentTerms(this.text)), ''].join('\n');
    const matchedTerms = new Set<string>();
    for (const term of terms) if (this.#hasTerm(term)) matchedTerms.add(term);
    return matchedTerms;
  }

  #hasTerm(term: string): boolean {
    const joinedTerms = this.#joinedTerms;
    for (let i = joinedTerms.indexOf(term); i > 0; i = joinedTerms.indexOf(term, i + 1))
      if (joinedTerms[i - 1] === '\n' && joinedTerms[i + term.length] === '\n') return true;
    return false;
  }
}
