// The rows of the `documents` table, and the SQL condition that applies a `SearchFilter` to them.
import type { SearchDocument, SearchFilter } from '../search-index.js';
import { toTagKey } from '../tag-key.js';

export interface DocumentRow extends Pick<SearchDocument, 'id' | 'scope' | 'kind' | 'time' | 'channelSeqs'> {
  /** 0 if the document has none. */
  templateKey: number;
  /** The keys of the document's tags, separated by spaces. */
  tagKeys: string;
}

export function toDocumentRow({ id, scope, kind, time, templateKey = 0, tags, channelSeqs }: SearchDocument): DocumentRow {
  return { id, scope, kind, time, templateKey, tagKeys: tags.map(toTagKey).join(' '), channelSeqs };
}

export const splitTagKeys = (tagKeys = '') => (tagKeys ? tagKeys.split(' ') : []);

export interface SqlCondition {
  sql: string;
  parameters: (string | number)[];
}

const JSON_LIST = '(select value from json_each(?))';

/** The condition refers to `documents` as `d`. It has a clause only for the fields that `filter` sets, since it runs for every match. */
export function toSqlCondition({ scopes, kinds, from, to, excludedTemplateKeys, tags = [], channelSeqs }: SearchFilter): SqlCondition {
  const clauses = [`d.scope in (${scopes.map(() => '?').join()})`];
  const parameters: SqlCondition['parameters'] = [...scopes];
  function addClause(clause: string, parameter: string | number | undefined): void {
    if (parameter === undefined) return;
    clauses.push(clause);
    parameters.push(parameter);
  }
  for (const tag of tags) addClause('instr(d.tagKeys, ?)', toTagKey(tag));
  addClause('instr(?, d.kind)', kinds.join());
  addClause('d.time >= ?', from);
  addClause('d.time < ?', to);
  addClause(`d.templateKey not in ${JSON_LIST}`, JSON.stringify(excludedTemplateKeys));
  addClause(`exists (select 1 from json_each(d.channelSeqs) channel where channel.value in ${JSON_LIST})`, JSON.stringify(channelSeqs));
  return { sql: clauses.join(' and '), parameters };
}
