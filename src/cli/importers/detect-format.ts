// Detects the format of an input path and opens the matching importer.
import { statSync } from 'node:fs';
import { formatCount, formatTruncatedList } from '../terminal/output.js';
import { openCsvFile } from './csv/importer.js';
import { isDiscordExport, openDiscordExport } from './discord/importer.js';
import { EventReader } from './event-parser.js';
import { type Importer, type ImportOptions, requireWorkspaceOption } from './importer.js';
import { createDiskFile, type ImportFile, listDirectoryFiles, listZipFiles, readHead, readTextChunks } from './input-files.js';
import { type InputPath, readJsonLines } from './json-lines.js';
import { openMem0Export } from './mem0/importer.js';
import { isMem0Export } from './mem0/records.js';
import { isSlackExport, isSlackFile, openSlackExport } from './slack/importer.js';

const SLACK_EXPORT_HINT = 'For Slack, pass the whole export: its channels.json identifies the public channels';

const isCsvFile = ({ path }: ImportFile) => /\.[ct]sv$/i.test(path);
const isJsonFile = ({ path }: ImportFile) => /\.json$/i.test(path);
const isJsonLinesFile = ({ path }: ImportFile) => /\.(?:jsonl|ndjson)$/i.test(path);
const peekText = (file: ImportFile) => readHead(readTextChunks(file, { fatal: false }));

const openJsonLinesFile = (input: InputPath, options: ImportOptions): Importer =>
  async function* ({ notices }) {
    const reader = new EventReader(options);
    yield* readJsonLines(input, reader.read);
    if (reader.ignoredKeys.size > 0)
      notices.add(`Ignoring ${formatCount(reader.ignoredKeys.size, 'unknown key')}: ${formatTruncatedList([...reader.ignoredKeys])}`);
  };

/** The formats of a directory or zip whose files are independent, in order of precedence. */
const FILE_FORMATS = [
  { matches: async (file: ImportFile) => isJsonFile(file) && isDiscordExport(await peekText(file)), open: openDiscordExport },
  { matches: isCsvFile, open: openCsvFile },
  {
    matches: async (file: ImportFile) => (isJsonFile(file) || isJsonLinesFile(file)) && isMem0Export(await peekText(file)),
    open: openMem0Export,
  },
];

/** Opens the files of a single format in a directory or zip, so that a CSV attachment in a chat export is not imported as history. */
async function openMatchingFiles(
  files: ImportFile[],
  name: string,
  options: ImportOptions,
): Promise<[importers: Importer[], matchedFiles: ImportFile[]]> {
  if (files.some(({ path }) => path === '[Content_Types].xml')) throw new Error(`${name} is an Office file: save it as CSV`);
  // DiscordChatExporter stores attachments in directories with this suffix.
  const candidateFiles = files.filter(({ path }) => !/\.(?:json|csv|html|txt)_Files\//.test(path));
  if (isSlackExport(candidateFiles))
    return [[await openSlackExport(candidateFiles, requireWorkspaceOption(options, name))], candidateFiles.filter(isSlackFile)];
  for (const { matches, open } of FILE_FORMATS) {
    const matchedFiles: ImportFile[] = [];
    for (const file of candidateFiles) if (await matches(file)) matchedFiles.push(file);
    if (matchedFiles.length > 0) return [await Array.fromAsync(matchedFiles, (file) => open(file, options)), matchedFiles];
  }
  throw new Error(`${name} contains no Slack export, Discord export or CSV file, and no mem0 export. ${SLACK_EXPORT_HINT}`);
}

async function openFileCollection(files: ImportFile[], name: string, options: ImportOptions): Promise<Importer> {
  const [importers, matchedFiles] = await openMatchingFiles(files, name, options);
  const ignoredPaths = [...new Set(files).difference(new Set(matchedFiles))].map(({ path }) => path);
  return async function* (diagnostics) {
    if (ignoredPaths.length > 0)
      diagnostics.notices.add(
        `Ignoring ${formatCount(ignoredPaths.length, 'other file')} in ${name}: ${formatTruncatedList(ignoredPaths)}`,
      );
    for (const importer of importers) yield* importer(diagnostics);
  };
}

export async function openImporter(input: InputPath, options: ImportOptions): Promise<Importer> {
  const { path, name } = input;
  if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) return openFileCollection(await listDirectoryFiles(path), name, options);
  const file = createDiskFile(input);
  const head = await peekText(file);
  if (isJsonLinesFile(file)) return isMem0Export(head) ? openMem0Export(file, options) : openJsonLinesFile(input, options);
  if (head.startsWith('PK\x03\x04') || /\.zip$/i.test(name)) return openFileCollection(await listZipFiles(input), name, options);
  if (isCsvFile(file)) return openCsvFile(file, options);
  if (isDiscordExport(head)) return openDiscordExport(file, options);
  if (isMem0Export(head)) return openMem0Export(file, options);
  if (/^\s*\[\s*[{\]]/.test(head)) throw new Error(`${name} is a JSON array: put one message on each line. ${SLACK_EXPORT_HINT}`);
  if (/^\s*(?:\{|$)/.test(head) || isJsonFile(file)) return openJsonLinesFile(input, options);
  return openCsvFile(file, options);
}
