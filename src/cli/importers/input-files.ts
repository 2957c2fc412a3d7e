// A common interface for reading files on disk and entries of a zip archive.

import { isUtf8 } from 'node:buffer';
import { createReadStream } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { join, relative, sep } from 'node:path';
import { type Entry, getFileNameLowLevel, openPromise } from 'yauzl';
import { getErrorMessage } from '../../core/api/errors.js';
import { normalizeUnicode } from '../../core/text/unicode-normalization.js';
import type { InputPath } from './json-lines.js';

export interface ImportFile {
  /** Path relative to the directory or zip, with forward slashes. Normalized to NFC, because macOS decomposes names (が as か + U+3099). */
  path: string;
  /** Display name for notices and errors. */
  name: string;
  open(): Promise<AsyncIterable<Buffer>>;
}

const HEAD_LENGTH = 2 ** 16;
/** Chat history compresses by much less. Deflate reaches about 1,000. */
const MAX_COMPRESSION_RATIO = 100;
/** Data up to this size is accepted at any compression ratio. */
const MAX_UNCHECKED_BYTES = { entry: 16 * 2 ** 20, archive: 128 * 2 ** 20 };
const ENCODING_BY_BYTE_ORDER_MARK = { fffe: 'utf-16le', feff: 'utf-16be', efbbbf: 'utf-8' };

export const createDiskFile = ({ path, name }: InputPath, relativePath = name): ImportFile => ({
  path: normalizeUnicode(relativePath.replaceAll(sep, '/'), 'NFC'),
  name,
  open: async () => createReadStream(path),
});

const naturalCollator = new Intl.Collator('en', { numeric: true });
const stripExtension = ({ path }: ImportFile) => path.replace(/\.\w+$/, '');

/** Removes macOS metadata files and sorts in natural order, so that daily files and export partitions are read chronologically. */
const filterAndSortFiles = (files: ImportFile[]) =>
  files
    .filter(({ path }) => !/(?:^|\/)(?:__MACOSX\/|\._|\.DS_Store$)/.test(path))
    .sort((a, b) => naturalCollator.compare(stripExtension(a), stripExtension(b)));

export async function listDirectoryFiles(directory: string): Promise<ImportFile[]> {
  const files: ImportFile[] = [];
  for (const entry of await readdir(directory, { recursive: true, withFileTypes: true })) {
    const path = join(entry.parentPath, entry.name);
    if ((entry.isSymbolicLink() ? await stat(path) : entry).isFile())
      files.push(createDiskFile({ path, name: path }, relative(directory, path)));
  }
  return filterAndSortFiles(files);
}

/** Many zip tools write UTF-8 names without setting the UTF-8 flag. */
const decodeEntryName = ({ fileNameRaw, generalPurposeBitFlag, extraFields }: Entry) =>
  isUtf8(fileNameRaw)
    ? fileNameRaw.toString().replaceAll('\\', '/')
    : getFileNameLowLevel(generalPurposeBitFlag, fileNameRaw, extraFields, false);

/** Throws if an entry or the whole archive is a decompression bomb. yauzl fails an entry that inflates beyond its declared size. */
function checkCompressionRatio(entries: Entry[], archiveBytes: number): void {
  const checkSize = (subject: string, inflatedBytes: number, compressedBytes: number, maxUncheckedBytes: number) => {
    if (inflatedBytes <= Math.max(maxUncheckedBytes, MAX_COMPRESSION_RATIO * compressedBytes)) return;
    throw new Error(
      `${subject} inflates to ${Math.round(inflatedBytes / 2 ** 20)} MiB, over ${MAX_COMPRESSION_RATIO} times its compressed size: if you trust the zip, extract it and pass the directory`,
    );
  };
  for (const entry of entries) checkSize(decodeEntryName(entry), entry.uncompressedSize, entry.compressedSize, MAX_UNCHECKED_BYTES.entry);
  const totalBytes = entries.reduce((sum, { uncompressedSize }) => sum + uncompressedSize, 0);
  checkSize('the archive', totalBytes, archiveBytes, MAX_UNCHECKED_BYTES.archive);
}

/** Entries are streamed, not extracted to disk. The archive stays open until the process exits. */
export async function listZipFiles(input: InputPath): Promise<ImportFile[]> {
  try {
    const zip = await openPromise(input.path, { autoClose: false, decodeStrings: false });
    const entries = await Array.fromAsync(zip.eachEntry());
    checkCompressionRatio(entries, zip.fileSize);
    const files = entries.map((entry) => {
      const path = normalizeUnicode(decodeEntryName(entry), 'NFC');
      return { path, name: `${input.name}/${path}`, open: () => zip.openReadStreamPromise(entry) };
    });
    return filterAndSortFiles(files.filter(({ path }) => !path.endsWith('/')));
  } catch (error) {
    throw new Error(`cannot read ${input.name} as a zip: ${getErrorMessage(error)}`);
  }
}

async function* readBytes(file: ImportFile): AsyncGenerator<Buffer> {
  try {
    yield* await file.open();
  } catch (error) {
    throw new Error(`cannot read ${file.name}: ${getErrorMessage(error)}`);
  }
}

const detectBomEncoding = (bytes: Buffer) =>
  Object.entries(ENCODING_BY_BYTE_ORDER_MARK).find(([mark]) => bytes.toString('hex', 0, 3).startsWith(mark))?.[1];

/** Streams decoded text. A byte-order mark overrides `encoding`. Invalid byte sequences throw unless `fatal` is false. */
export async function* readTextChunks(
  file: ImportFile,
  { encoding = 'utf-8', remedy = 'save it as UTF-8', fatal = true } = {},
): AsyncGenerator<string> {
  let decoder: InstanceType<typeof TextDecoder> | undefined;
  function decodeChunk(bytes?: Buffer): string {
    decoder ??= new TextDecoder((bytes && detectBomEncoding(bytes)) ?? encoding, { fatal });
    try {
      return decoder.decode(bytes, { stream: bytes !== undefined });
    } catch {
      throw new Error(`${file.name} is not ${decoder.encoding.toUpperCase()}: ${remedy}`);
    }
  }
  for await (const bytes of readBytes(file)) yield decodeChunk(bytes);
  yield decodeChunk();
}

/** Reads at least HEAD_LENGTH characters, or all of a shorter text: enough to detect the format and find the header. */
export async function readHead(text: AsyncIterable<string>): Promise<string> {
  let head = '';
  for await (const chunk of text) {
    head += chunk;
    if (head.length >= HEAD_LENGTH) break;
  }
  return head;
}
