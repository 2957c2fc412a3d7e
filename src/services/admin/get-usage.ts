import { createInvalidFieldError } from '../../core/api/errors.js';
import { fetchPage } from '../../core/api/pagination.js';
import type { Caller } from '../../core/domain/caller.js';
import { createEmptyLedgerCounts, toProtoUsage } from '../../core/domain/usage.js';
import { DAY } from '../../core/util/time.js';
import { Dimension, type GetUsageRequest } from '../../gen/memory/v1/usage_pb.js';
import type { Settings } from '../../infra/config/settings.js';
import type { UsageMeter } from '../../infra/models/usage-meter.js';
import { sumUsage, type UsageDimension } from '../../infra/store/queries/usage.js';
import { requireWorkspace } from '../../infra/store/queries/workspaces.js';
import type { Store } from '../../infra/store/store.js';

const DEFAULT_RANGE_DAYS = 30;
const MAX_CALL_COUNT = 2 ** 32 - 1;
const DIMENSIONS: [Dimension, UsageDimension][] = [
  [Dimension.DAY, 'day'],
  [Dimension.WORKSPACE, 'workspace'],
  [Dimension.MODEL, 'model'],
  [Dimension.PURPOSE, 'purpose'],
];

const formatDay = (time: number) => new Date(time).toJSON()?.slice(0, 10);

function validateDay(field: string, day: string): string {
  if (formatDay(Date.parse(day)) !== day) throw createInvalidFieldError(field, 'must be a date such as 2024-03-10');
  return day;
}

export async function getUsage(deps: { settings: Settings; store: Store; meter: UsageMeter }, request: GetUsageRequest, caller: Caller) {
  const { settings, store, meter } = deps;
  const endDay = validateDay('endDay', request.endDay || meter.getCurrentDay());
  const startDay = validateDay('startDay', request.startDay || formatDay(Date.parse(endDay) - (DEFAULT_RANGE_DAYS - 1) * DAY));
  if (startDay > endDay) throw createInvalidFieldError('startDay', `must not be after endDay (${endDay})`);
  const requestedDimensions = DIMENSIONS.filter(([protoDimension]) => request.groupBy.includes(protoDimension));
  const groupBy = (requestedDimensions.length > 0 ? requestedDimensions : DIMENSIONS).map(([, dimension]) => dimension);
  const workspaces = request.workspace ? [(await requireWorkspace(store.kysely, request.workspace)).name] : caller.workspaces;
  const query = { workspaces, startDay, endDay, groupBy };

  await meter.flush();
  const [total = createEmptyLedgerCounts()] = await sumUsage(store, { ...query, groupBy: [] });
  if (total.calls > MAX_CALL_COUNT)
    throw createInvalidFieldError(
      'startDay',
      `${startDay} to endDay ${endDay} covers ${total.calls} calls, above the uint32 limit of ${MAX_CALL_COUNT}: use a shorter range`,
    );
  const { rows, nextPageToken } = await fetchPage({
    request,
    queryKey: ['usage', query],
    fetchRows: async (offset = 0, limit) =>
      (await sumUsage(store, query, offset, limit)).map((row, i) => ({ ...row, position: offset + i + 1 })),
    getCursor: ({ position }) => position,
  });
  return {
    ...{ startDay, endDay, nextPageToken, timeZone: settings.TIME_ZONE, total: toProtoUsage(total) },
    rows: rows.map(({ day, workspace, model, purpose, failedCalls, cutOffCalls, ...usage }) => ({
      ...{ day, workspace, model, purpose, failedCalls, cutOffCalls },
      usage: toProtoUsage(usage),
    })),
  };
}
