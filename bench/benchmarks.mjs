/** Maps each name accepted by `npm run bench -- NAME` to a loader of its module, whose default export runs the benchmark. */
export const BENCHMARKS = {
  speed: () => import('./performance/speed.mjs'),
  wide: () => import('./performance/scaling.mjs'),
  console: () => import('./performance/console.mjs'),
  cost: () => import('./performance/cost.mjs'),
  fairness: () => import('./performance/fairness.mjs'),
  history: () => import('./performance/importers.mjs'),
  rebuild: () => import('./performance/rebuild.mjs'),
  tenants: () => import('./performance/tenants.mjs'),
  tracing: () => import('./performance/tracing.mjs'),
  transfer: () => import('./performance/export-import.mjs'),
  workspaces: () => import('./performance/workspaces.mjs'),
  ranking: () => import('./quality/ranking.mjs'),
  faults: () => import('./reliability/faults.mjs'),
  overload: () => import('./reliability/overload.mjs'),
  soak: () => import('./reliability/soak.mjs'),
  peers: () => import('./peers/compare.mjs'),
};
