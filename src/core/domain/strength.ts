import { DAY } from '../util/time.js';
import type { ItemKind } from './kinds.js';

const HALF_LIFE_DAYS: Record<ItemKind, number> = {
  message: 30,
  event: 90,
  experience: 365,
  project: 730,
  member: 1095,
  decision: 1095,
};

/** Importance is 1 (low), 2 (normal) or 3 (high). */
export const DEFAULT_IMPORTANCE = 2;

export interface DecayInput {
  kind: ItemKind;
  importance: number;
  /** The time of arrival or of the last access. */
  touchedAt: number;
  /** The number of days on which the item was recalled or restated. */
  uses: number;
}

/** Each importance level triples the half-life, and each use adds 50% of it. */
const computeHalfLifeMs = ({ kind, importance, uses }: Omit<DecayInput, 'touchedAt'>) =>
  HALF_LIFE_DAYS[kind] * DAY * 3 ** (importance - DEFAULT_IMPORTANCE) * (1 + uses / 2);

/** Decays exponentially from 1 toward 0. */
export const computeStrength = (item: DecayInput, now: number) => 0.5 ** (Math.max(0, now - item.touchedAt) / computeHalfLifeMs(item));

/** Returns the milliseconds that an item that is never accessed takes to decay to `targetStrength`. */
export const computeDecayDurationMs = (item: Pick<DecayInput, 'kind' | 'importance'>, targetStrength: number) =>
  computeHalfLifeMs({ ...item, uses: 0 }) * -Math.log2(targetStrength);
