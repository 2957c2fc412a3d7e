import { truncateText } from '../../core/text/strings.js';

const MAX_BAR_WIDTH = 30;
const MIN_BAR_WIDTH = 5;
/** The bar takes at most one column in this many. */
const COLUMNS_PER_BAR_CHARACTER = 6;
const DEFAULT_TERMINAL_COLUMNS = 80;

/** Overwrites the current line of stderr. Does nothing unless stderr is a TTY. */
function drawLine(text: string): void {
  if (process.stderr.isTTY) process.stderr.write(`\r${text}\x1b[K`);
}

export const clearProgressBar = () => drawLine('');

/** Shows a running count, for work with an unknown total. */
export const drawCount = (label: string, completedCount: number) => drawLine(`${label} ${completedCount.toLocaleString('en')}`);

export const formatFraction = (completedCount: number, totalCount: number) =>
  `${completedCount.toLocaleString('en')}/${totalCount.toLocaleString('en')}`;

/** Truncates the line to the terminal width, because a wrapped line cannot be overwritten. */
export function drawProgressBar(label: string, completedCount: number, totalCount: number, detail = ''): void {
  const availableColumns = (process.stderr.columns || DEFAULT_TERMINAL_COLUMNS) - 1;
  const formatLine = (bar: string) => `${label} [${bar}] ${formatFraction(completedCount, totalCount)}${detail}`;
  const width = Math.max(
    MIN_BAR_WIDTH,
    Math.min(MAX_BAR_WIDTH, Math.floor(availableColumns / COLUMNS_PER_BAR_CHARACTER), availableColumns - formatLine('').length),
  );
  const filledWidth = Math.round(width * Math.min(1, Math.max(0, completedCount / (totalCount || 1))));
  drawLine(truncateText(formatLine('#'.repeat(filledWidth).padEnd(width, '-')), availableColumns));
}

export const createProgressBar = (label: string, totalCount: number) => ({
  update: (completedCount: number) => drawProgressBar(label, completedCount, totalCount),
  clear: clearProgressBar,
});
