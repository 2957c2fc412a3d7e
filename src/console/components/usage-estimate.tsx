import type { Usage } from '../../client/messages.js';
import { countTokens, formatCost, formatNumber } from '../format.js';
import { t } from '../locales/index.js';
import { Statistics } from './display.js';

export const UsageEstimate = ({ messageCount, usage }: { messageCount: number; usage: Usage | undefined }) => (
  <Statistics
    statistics={[
      [t.messages, formatNumber(messageCount)],
      [t.calls, formatNumber(usage?.calls ?? 0)],
      [t.tokens, formatNumber(countTokens(usage))],
      [t.cost, formatCost(usage)],
    ]}
  />
);
