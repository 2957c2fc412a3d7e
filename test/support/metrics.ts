export const scrapeMetrics = async ({ httpUrl }) => (await fetch(`${httpUrl}/metrics`)).text();

/** Sums the series of `memoryd_<name>` that have all of `labels`. Returns undefined if no series matches. */
export function sumMetric(metricsText, name, labels = {}) {
  const pairs = Object.entries(labels).map(([label, value]) => `${label}="${value}"`);
  const series = metricsText
    .split('\n')
    .filter((line) => line.split(/[{ ]/)[0] === `memoryd_${name}` && pairs.every((pair) => line.includes(pair)));
  return series.length > 0 ? series.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0) : undefined;
}
