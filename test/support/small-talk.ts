import { createMessage } from './workspace.js';

const SUBJECTS = ['deploy', 'build', 'review', 'invoice', 'lunch order', 'connection', 'roadmap', 'demo', 'backup', 'survey'];
const STATES = ['failed again', 'is late', 'looks fine', 'needs an owner', 'was moved', 'had an error', 'is finished'];

/** Creates `count` filler messages, one minute apart, as distractors for recall tests. */
export const createSmallTalk = (count, fields = {}) =>
  Array.from({ length: count }, (_, i) =>
    createMessage(`The ${SUBJECTS[i % 10]} of team ${i % 97} ${STATES[i % 7]}.`, {
      id: `talk-${i}`,
      time: Date.UTC(2024, 0, 1) + i * 60_000,
      ...fields,
    }),
  );
