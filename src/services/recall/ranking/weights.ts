/** A candidate's score is the sum of each signal's value times its weight. `npm run bench -- ranking` fits the first group. */
export const RANKING_WEIGHTS = {
  keywordScore: 0.8,
  keywordRank: 1.3,
  targetedMatch: 1,
  vectorScore: 1,
  vectorRank: 1.1,
  similarity: 1.2,
  paraphrase: 1.6,
  matchOverlap: -1.9,
  otherLanguage: -1.6,
  translation: 1.6,
  nameMatch: 1.5,
  reply: 1.6,
  neighborSimilarity: 0.8,
  windowCoverage: 3.2,
  termNovelty: 1.3,
  sessionScore: 1,
  speaker: 1.5,
  rareSpeaker: 2.5,
  firstPerson: 0.4,
  period: 2.7,
  nearPeriod: 1.5,
  statement: 0.8,
  noQuestion: 0.6,
  textLength: 1.3,
  number: 0.3,
  answerType: 1,
  change: 0.5,
  latestChange: 0.7,

  // Set manually. The labelled datasets have few memories, and one excludes assistant messages, so a fit would learn never to recall them.
  memory: 0.2,
  importance: 1,
  reranker: 7,
  human: 0.7,
  latest: 1,
  followUp: 2,
  focusMatch: 1.5,
  pastedMatch: 3,
  rule: 3.5,
  lesson: 3.5,
  contentLength: 3,
  strength: 1,
  questionOnly: -7,
  outdated: -3,
  rewritten: -0.5,
};

/** Weights of the linear classifier that decides whether the confidence is high. */
export const RELEVANCE_WEIGHTS = {
  // Fitted, except the first three.
  withVectors: {
    exactMatch: 20,
    thresholdRelaxation: 20,
    allKeywords: 8,
    bias: -17.4,
    workspaceSize: -5.2,
    matchedKeywords: 2.2,
    keywordCoverage: 0.3,
    speaker: 3,
    period: 2,
    similarity: 32.4,
  },
  // Not fitted, and lenient: without vectors, rejecting chance matches would also reject many true ones.
  keywordsOnly: {
    exactMatch: 20,
    allKeywords: 10,
    bias: -0.2,
    workspaceSize: -2.5,
    matchedKeywords: 8,
    keywordCoverage: 2.5,
    speaker: 3,
    period: 1,
  },
};

/** Each value is from 0 to 1. */
export type RankingSignals = Partial<Record<keyof typeof RANKING_WEIGHTS, number>>;

export interface SignalContribution {
  name: string;
  value: number;
  /** `value` times the signal's weight. */
  contribution: number;
}

const EMPTY_SIGNALS = Object.fromEntries(Object.keys(RANKING_WEIGHTS).map((name) => [name, undefined]));

/** Has a property for every signal, so that all signal objects share one hidden class. */
export const createEmptySignals = (): RankingSignals => ({ ...EMPTY_SIGNALS });

export const computeContributions = <Name extends string>(
  signals: Partial<Record<Name, number>>,
  weights: Record<Name, number>,
): SignalContribution[] =>
  (Object.entries(signals) as [Name, number | undefined][]).flatMap(([name, value]) =>
    value === undefined ? [] : { name, value, contribution: value * weights[name] },
  );

const WEIGHT_VALUES = Object.values(RANKING_WEIGHTS);

/** `signals` must be a copy of `createEmptySignals()`, whose properties have the order of the weights. */
export function computeScore(signals: RankingSignals): number {
  let [score, signalIndex] = [0, 0];
  for (const name in signals) {
    const value = signals[name as keyof RankingSignals];
    if (value) score += value * (WEIGHT_VALUES[signalIndex] ?? 0);
    signalIndex++;
  }
  return score;
}
