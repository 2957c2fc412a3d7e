import { parseMetadataObject, parseTagList, toStringMap } from '../attribute-values.js';
import type { ImportOptions } from '../importer.js';
import { rejectPossibleOwnerEntries, rejectPossiblePrivacyEntries } from '../privacy-keys.js';
import { type ColumnIndexes, parseMetadataHeader } from './columns.js';

/** Returns a function that reads a row's tags and metadata, and throws if the row may have an owner or privacy that would be ignored. */
export function createAttributeReader(header: string[], columns: ColumnIndexes, options: ImportOptions, isPrivacySpecified: boolean) {
  const mappedIndexes = Object.values(columns);
  const otherColumns = header.flatMap((name, index) =>
    mappedIndexes.includes(index) ? [] : { name, index, key: parseMetadataHeader(name) },
  );
  const getOwnerRemedy = (key: string) => (header.includes(key) ? `pass --column "ownerId=${key}"` : 'add an ownerId column');

  return (cells: string[], ownerId: string) => {
    const getCell = (index = -1) => cells[index]?.trim() ?? '';
    const jsonMetadata = parseMetadataObject(getCell(columns.metadata));
    const jsonEntries = Object.entries(jsonMetadata);
    if (!ownerId) {
      const otherEntries = otherColumns.map(({ name, index }): [string, unknown] => [name, getCell(index)]);
      rejectPossibleOwnerEntries([...otherEntries, ...jsonEntries], options, getOwnerRemedy);
    }
    if (!isPrivacySpecified && !ownerId) rejectPossiblePrivacyEntries(jsonEntries, 'add a private column');
    const columnEntries = otherColumns.flatMap(({ key, index }) => (key && getCell(index) ? [[key, getCell(index)]] : []));
    return { tags: parseTagList(getCell(columns.tags)), metadata: toStringMap({ ...jsonMetadata, ...Object.fromEntries(columnEntries) }) };
  };
}
