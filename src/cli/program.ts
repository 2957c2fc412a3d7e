import { Command } from 'commander';
import { collapseWhitespace } from '../core/text/strings.js';
import { formatCliError } from './service-client.js';

/** In the order of `--help`. A command module imports the server, the importers and the MCP SDK dynamically, in its action. */
const COMMAND_LOADERS = {
  serve: async () => (await import('./commands/serve.js')).addServeCommand,
  demo: async () => (await import('./commands/demo.js')).addDemoCommand,
  doctor: async () => (await import('./commands/doctor.js')).addDoctorCommand,
  ingest: async () => (await import('./commands/ingest.js')).addIngestCommand,
  recall: async () => (await import('./commands/recall.js')).addRecallCommand,
  summary: async () => (await import('./commands/summary.js')).addSummaryCommand,
  consolidate: async () => (await import('./commands/consolidate.js')).addConsolidateCommand,
  usage: async () => (await import('./commands/usage.js')).addUsageCommand,
  prune: async () => (await import('./commands/prune.js')).addPruneCommand,
  rebuild: async () => (await import('./commands/rebuild.js')).addRebuildCommand,
  forget: async () => (await import('./commands/forget.js')).addForgetCommand,
  memories: async () => (await import('./commands/memories.js')).addMemoriesCommand,
  messages: async () => (await import('./commands/messages.js')).addMessagesCommand,
  channels: async () => (await import('./commands/channels.js')).addChannelsCommand,
  members: async () => (await import('./commands/members.js')).addMembersCommand,
  workspaces: async () => (await import('./commands/workspaces.js')).addWorkspacesCommand,
  failures: async () => (await import('./commands/failures.js')).addFailuresCommand,
  export: async () => (await import('./commands/export.js')).addExportCommand,
  import: async () => (await import('./commands/import.js')).addImportCommand,
  mcp: async () => (await import('./commands/mcp.js')).addMcpCommand,
  eval: async () => (await import('./commands/eval.js')).addEvalCommand,
};

async function runProgram(args: string[]): Promise<void> {
  const program = new Command('memoryd')
    .description('Long-term memory for AI agents. Settings are MEMORY_* environment variables; MEMORY_URL is the service URL.')
    .configureOutput({ outputError: (text, write) => write(`memoryd: ${collapseWhitespace(text.replace(/^error: /, ''))}\n`) });
  // The help text, and the suggestion for an unknown command, need all commands.
  const requestedLoader = Object.entries(COMMAND_LOADERS).find(([name]) => name === args[0])?.[1];
  for (const loadCommand of requestedLoader ? [requestedLoader] : Object.values(COMMAND_LOADERS)) (await loadCommand())(program);
  await program.parseAsync(args, { from: 'user' });
}

// EPIPE is not a failure: a consumer such as `head` may close the pipe early.
process.stdout.on('error', (error: NodeJS.ErrnoException) => process.exit(error.code === 'EPIPE' ? 0 : 1));

runProgram(process.argv.slice(2)).catch((error) => {
  console.error(`memoryd: ${collapseWhitespace(formatCliError(error))}`);
  process.exitCode = 1;
});
