import type { Command } from 'commander';
import { DiagnoseResponseSchema } from '../../client/messages.js';
import { addCommand } from '../command-helpers.js';
import { connectToService } from '../service-client.js';
import { formatTable, type OutputOptions, printResult, toWireJson } from '../terminal/output.js';

async function runDoctor(options: OutputOptions): Promise<void> {
  const response = await connectToService().admin.diagnose({});
  const rows = response.checks.flatMap(({ name, ok, detail, remedy }) => [
    [ok ? 'ok' : 'FAIL', name, detail],
    ...(remedy ? [['', '', `→ ${remedy}`]] : []),
  ]);
  printResult(options, toWireJson(DiagnoseResponseSchema, response), () => formatTable(rows));
  const failedChecks = response.checks.filter(({ ok }) => !ok).map(({ name }) => name);
  if (failedChecks.length > 0) throw new Error(`these checks failed: ${failedChecks.join(', ')}`);
}

export function addDoctorCommand(program: Command): void {
  addCommand(program, 'doctor', 'check each component of the running service and print a remedy for each failure').action(runDoctor);
}
