// Compares a conversation's memories with its labels. No model is involved, so scoring is deterministic.
import type { Memory } from '../../client/messages.js';
import { computeOverlapCoefficient, extractDocumentTerms } from '../../core/text/tokenizer.js';
import { type Label, matchesLabel, type StatementLabel } from './labels.js';

/**
 * Minimum fraction of a memory's terms that must occur in the conversation. A paraphrase keeps names and most nouns, so it is well above
 * this.
 */
const MIN_TERM_OVERLAP = 0.4;

export interface ExtractionError {
  /** `missed`: no current memory states a fact. `invented`: a memory is false or unsupported. `stale`: it should have been superseded. */
  fault: 'missed' | 'invented' | 'stale';
  /** The statement of the matching label, or the name of the check that failed. */
  why: string;
  /** Text of the incorrect memory. For a missed fact, text of the superseded memory that stated it, if any. */
  memory?: string;
}

const getWordSet = (text: string) => new Set(extractDocumentTerms(text).filter((term) => /\p{L}/u.test(term)));

/** Returns the missed facts, followed by at most one error for each memory in `currentMemories`. */
export function findExtractionErrors(
  labels: Label[],
  conversationText: string,
  currentMemories: Memory[],
  supersededMemories: Memory[],
): ExtractionError[] {
  const getLabelsOfType = (type: StatementLabel['type']) => labels.filter((label): label is StatementLabel => label.type === type);
  const chatterIds = new Set(labels.flatMap((label) => (label.type === 'chatter' ? label.messages : [])));
  const conversationWords = getWordSet(conversationText);

  function findMemoryError({ text, sources }: Memory): ExtractionError | undefined {
    const [staleLabel, falseLabel, factLabel] = (['stale', 'false', 'fact'] as const).map((type) =>
      getLabelsOfType(type).find((label) => matchesLabel(text, label)),
    );
    if (staleLabel) return { fault: 'stale', why: staleLabel.says, memory: text };
    if (falseLabel) return { fault: 'invented', why: falseLabel.says, memory: text };
    if (factLabel) return undefined;
    if (sources.every(({ id }) => chatterIds.has(id))) return { fault: 'invented', why: 'it cites only chatter', memory: text };
    if (computeOverlapCoefficient(getWordSet(text), conversationWords) < MIN_TERM_OVERLAP)
      return { fault: 'invented', why: 'its words are not from the conversation', memory: text };
    return undefined;
  }

  const missedFactErrors = getLabelsOfType('fact')
    .filter((label) => !currentMemories.some(({ text }) => matchesLabel(text, label)))
    .map(
      (label): ExtractionError => ({
        fault: 'missed',
        why: label.says,
        memory: supersededMemories.find(({ text }) => matchesLabel(text, label))?.text,
      }),
    );
  return [...missedFactErrors, ...currentMemories.flatMap((memory) => findMemoryError(memory) ?? [])];
}
