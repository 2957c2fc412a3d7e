import { createInterface } from 'node:readline';

export interface ConfirmOptions {
  yes?: boolean;
}

/** Whether stdin and stderr are both TTYs, so that a prompt can be shown and answered. */
export const isInteractive = () => Boolean(process.stdin.isTTY && process.stderr.isTTY);

export const shouldConfirm = ({ yes }: ConfirmOptions) => !yes && isInteractive();

/** Prints `preview` and `question`, and returns whether the answer is "y" or "yes". */
export async function askYesOrNo(preview: string[], question: string): Promise<boolean> {
  process.stderr.write(`${[...preview, question].join('\n')} [y/N] `);
  const lines = createInterface({ input: process.stdin });
  const { value: answer, done } = await lines[Symbol.asyncIterator]().next();
  lines.close();
  if (done) process.stderr.write('\n');
  return !done && /^y(?:es)?$/i.test(answer.normalize('NFKC').trim());
}

export async function confirmOrThrow(preview: string[], question: string): Promise<void> {
  if (!(await askYesOrNo(preview, question))) throw new Error('not confirmed, so nothing was changed');
}
