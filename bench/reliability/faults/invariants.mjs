// The invariants that each workspace must satisfy after fault injection.
import assert from 'node:assert/strict';
import { Kind } from '../../../dist/client/connect.js';
import { runSql } from '../../../test/support/servers/postgres.mjs';
import { callWeaviateRest } from '../../../test/support/servers/weaviate.mjs';

const formatCode = (n) => `K${n}Z`;
/** All workspaces use the same codes, so a search that crosses workspaces would return another workspace's messages. */
export const formatMessageText = (workspace, n) => `Parcel ${formatCode(n)} has reached ${workspace}.`;

export async function checkWorkspace(workspace, { memory, admin }, { postgres, weaviate, storeId, eventsPerWorkspace }) {
  const numbers = Array.from({ length: eventsPerWorkspace }, (_, n) => n);
  const texts = numbers.map((n) => formatMessageText(workspace, n)).sort();
  const rows = await runSql(
    postgres.url,
    `select e.text, w.id from events e join workspaces w on w.id = e."workspaceId" and w.name = '${workspace}'`,
  );
  assert.deepEqual(rows.map(({ text }) => text).sort(), texts);

  const { memories } = await admin.listMemories({ workspace, pageSize: 1000 });
  assert.deepEqual(
    memories.map(({ text }) => text).sort(),
    texts.map((text) => `Noted: ${text}`),
  );

  const { classes } = await callWeaviateRest(weaviate.settings, 'schema');
  const collection = classes.find((candidate) => candidate.class.includes(storeId)).class;
  const { objects } = await callWeaviateRest(
    weaviate.settings,
    `objects?class=${collection}&tenant=workspace-${rows[0].id}&limit=2000&include=vector`,
  );
  assert.equal(objects.length, 2 * eventsPerWorkspace, `objects of ${workspace}`);
  assert(
    objects.every(({ vectors, properties }) => vectors?.meaning && properties.terms.includes(workspace)),
    `a vector of ${workspace} is missing`,
  );

  for (const n of numbers) {
    const { items, degraded } = await memory.recall({ workspace, query: formatCode(n), kinds: [Kind.MESSAGE], limit: 3, peek: true });
    assert.deepEqual(degraded, []);
    assert(
      items.some(({ text }) => text === formatMessageText(workspace, n)),
      `${formatCode(n)} of ${workspace} is not found`,
    );
    assert(
      items.every(({ text }) => text.endsWith(` ${workspace}.`)),
      `${workspace} recalled another's message`,
    );
  }
}
