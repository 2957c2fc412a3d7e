/** The ASCII punctuation that a term may contain. It has its own module, so that the index's worker thread does not load the tokenizer. */
export const TERM_PUNCTUATION = '_./:@-+#';
