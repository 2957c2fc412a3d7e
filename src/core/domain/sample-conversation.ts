import { timestampFromMs } from '@bufbuild/protobuf/wkt';
import { DAY, MINUTE } from '../util/time.js';

export const SAMPLE_WORKSPACE = 'demo';

/** The conversation that `memoryd demo` and the console's first visit ingest. */
export const SAMPLE_CONVERSATION = [
  { daysAgo: 9, channel: 'backend', author: 'Mina', text: 'Which database should the order service use?' },
  { daysAgo: 9, channel: 'backend', author: 'Omar', text: 'PostgreSQL. We tried MongoDB, but refunds need transactions.' },
  {
    daysAgo: 6,
    channel: 'backend',
    author: 'Mina',
    text: 'The deploy failed with ERR_CONN_4471 because the staging certificate had expired.',
  },
  { daysAgo: 5, channel: 'backend', author: 'Omar', text: 'I am on holiday for the whole of August, so Mina takes the pager.' },
  { daysAgo: 4, channel: 'tokyo', author: '佐藤', text: '認証モジュールは /src/auth/ にあり、JWT と Redis を使います。' },
  { daysAgo: 2, channel: 'tokyo', author: '高橋', text: '請求書の締め日はいつにしますか？' },
  { daysAgo: 2, channel: 'tokyo', author: '佐藤', text: '毎月25日にしましょう。' },
];

/** The ids are fixed, so that ingesting the events again stores no duplicates. */
export const createSampleEvents = (now: number) =>
  SAMPLE_CONVERSATION.map(({ daysAgo, ...message }, i) => ({
    event: {
      case: 'message' as const,
      value: { ...message, id: `sample-${i + 1}`, time: timestampFromMs(now - daysAgo * DAY + i * MINUTE) },
    },
  }));
