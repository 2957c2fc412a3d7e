// `memoryd mcp setup`. The files that it edits are normally committed, so it writes no token, service URL, author id or owner id.
import { existsSync } from 'node:fs';
import { readdir, realpath, rmdir } from 'node:fs/promises';
import { homedir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import type { McpConfig } from '../../mcp/config.js';
import { printNotice } from '../terminal/output.js';
import {
  addHooks,
  addMcpServer,
  EXECUTABLE_NAME,
  mcpFileSchema,
  removeHooks,
  removeMcpServer,
  settingsSchema,
} from './project-settings.js';
import { readSettingsFile, type SettingsFile, saveSettingsFile } from './settings-file.js';
import { ignoreMissingFile } from './state-directory.js';

/** Reads both files before either is written, so that an invalid one leaves both unchanged. */
async function readProjectFiles(projectDirectory: string) {
  const realDirectory = await realpath(projectDirectory).catch(ignoreMissingFile);
  if (!realDirectory) throw new Error(`the project directory ${projectDirectory} does not exist`);
  if (realDirectory === (await realpath(homedir()).catch(ignoreMissingFile)))
    throw new Error(`${realDirectory} is the home directory, whose Claude Code settings apply to every project: pass a project directory`);
  return {
    mcpFile: await readSettingsFile(join(realDirectory, '.mcp.json'), mcpFileSchema),
    settingsFile: await readSettingsFile(join(realDirectory, '.claude', 'settings.json'), settingsSchema),
  };
}

async function saveAndReport(file: SettingsFile) {
  const outcome = await saveSettingsFile(file);
  console.log(`${outcome} ${file.path}`);
  return outcome;
}

function toFlags({ workspace, channel, private: isPrivate, authorId, ownerId, tags }: McpConfig & { workspace: string }): string[] {
  if (authorId || ownerId) {
    const [option, variable] = authorId ? ['--author-id', 'MEMORY_AUTHOR_ID'] : ['--owner-id', 'MEMORY_OWNER_ID'];
    throw new Error(`${option} would apply to everyone who uses the project: set ${variable} in your environment instead`);
  }
  const flags = [
    '--workspace',
    workspace,
    '--channel',
    channel,
    ...(isPrivate ? ['--private'] : []),
    ...tags.flatMap((tag) => ['--tag', tag]),
  ];
  if (flags.some((flag) => flag.includes('${')))
    throw new Error('--workspace, --channel and --tag must not contain "${", which Claude Code expands as a variable');
  return flags;
}

const isExecutableOnPath = () =>
  (process.env.PATH ?? '').split(delimiter).some((directory) => existsSync(join(directory, EXECUTABLE_NAME)));

export async function setUpProject(projectDirectory: string, config: McpConfig & { workspace: string }): Promise<void> {
  const flags = toFlags(config);
  const { mcpFile, settingsFile } = await readProjectFiles(projectDirectory);
  addMcpServer(mcpFile.content, flags);
  const skippedEventNames = addHooks(settingsFile.content, flags);
  await saveAndReport(mcpFile);
  await saveAndReport(settingsFile);
  for (const eventName of skippedEventNames)
    printNotice(
      `Kept the existing memoryd hook for ${eventName} with its own options. To replace it, delete it and run this command again.`,
    );
  if (!isExecutableOnPath()) printNotice(`${EXECUTABLE_NAME} is not on PATH: install the CLI, or Claude Code cannot run it.`);
  printNotice(`Each prompt and final reply in this project will be stored in the workspace "${config.workspace}".`);
  printNotice('Start Claude Code, with MEMORY_URL and MEMORY_TOKEN set if the service needs them, and approve the MCP server.');
}

export async function undoProjectSetup(projectDirectory: string): Promise<void> {
  const { mcpFile, settingsFile } = await readProjectFiles(projectDirectory);
  removeMcpServer(mcpFile.content);
  removeHooks(settingsFile.content);
  await saveAndReport(mcpFile);
  const settingsDirectory = dirname(settingsFile.path);
  if ((await saveAndReport(settingsFile)) === 'Deleted' && (await readdir(settingsDirectory)).length === 0) await rmdir(settingsDirectory);
}
