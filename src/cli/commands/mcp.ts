import type { Command } from 'commander';
import { type McpConfig, parseMcpConfig } from '../../mcp/config.js';
import { createOwnerOption, createTagOption } from '../attribute-options.js';
import { rejectRepeatedOption, WORKSPACE_FLAGS } from '../command-helpers.js';
import { connectToService, formatCliError, readVariable } from '../service-client.js';
import { printNotice } from '../terminal/output.js';

function parseOptions(mcpCommand: Command, defaults = {}): McpConfig {
  const { tags, ...options } = mcpCommand.opts();
  return parseMcpConfig({ ...defaults, ...options, tag: tags });
}

const readConfig = (mcpCommand: Command) =>
  parseOptions(mcpCommand, { authorId: readVariable('MEMORY_AUTHOR_ID'), ownerId: readVariable('MEMORY_OWNER_ID') });

function requireWorkspace({ workspace, ...config }: McpConfig) {
  if (!workspace) throw new Error(`required option '${WORKSPACE_FLAGS}' not specified`);
  return { ...config, workspace };
}

export function addMcpCommand(program: Command): void {
  const mcpCommand = program
    .command('mcp')
    .description('serve MCP over stdio, as a client of the running service')
    .option(
      WORKSPACE_FLAGS,
      'restrict the agent to this workspace (default: the agent passes a workspace in each call)',
      rejectRepeatedOption,
    )
    .option('--channel <id>', 'channel id for the tool calls (default: mcp)', rejectRepeatedOption)
    .option('--private', 'make the channel private, so that items the agent stores are recalled only from that channel')
    .option('--author-id <id>', 'author id of the user that the agent works for (default: MEMORY_AUTHOR_ID)', rejectRepeatedOption)
    .addOption(createOwnerOption('store everything as private to this owner, and also recall their data (default: MEMORY_OWNER_ID)'))
    .addOption(createTagOption('tag of everything that the agent stores'))
    .configureHelp({ showGlobalOptions: true })
    .action(async () => {
      const [config, backend] = [readConfig(mcpCommand), { ...connectToService(), formatError: formatCliError }];
      const { serveOverStdio } = await import('../../mcp/stdio.js');
      serveOverStdio(backend, config, ({ message }) => printNotice(`memoryd: ${message}`));
    });

  mcpCommand
    .command('setup')
    .description("add the MCP server and the hooks to a project's Claude Code settings")
    .argument('[directory]', 'project directory', '.')
    .option('--undo', 'remove what this command added')
    .action(async (projectDirectory: string, { undo }: { undo?: boolean }) => {
      const { setUpProject, undoProjectSetup } = await import('../claude-code/setup.js');
      await (undo ? undoProjectSetup(projectDirectory) : setUpProject(projectDirectory, requireWorkspace(parseOptions(mcpCommand))));
    });

  mcpCommand
    .command('hook')
    .description('run as a Claude Code hook: add the summary, recall for a prompt, or store a task result')
    .action(async () => {
      const { runHook } = await import('../claude-code/hooks.js');
      await runHook(requireWorkspace(readConfig(mcpCommand)));
    });
}
