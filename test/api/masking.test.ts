import { generateKeyPairSync } from 'node:crypto';
import { afterAll, expect, test } from 'vitest';
import { startService, startTestService } from '../support/service.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';

const service = await startService({ EMBEDDING_MODEL_GROUP: 'none' });
afterAll(service.stop);

// Built at run time, so that secret scanners do not flag this file.
const createKeyMaterial = (length) => 'wWPw5k4aXcaT4fNP0UcnZwJUVFk6LO0pINUx'.repeat(5).slice(0, length);
const TOKEN = `ghp_${createKeyMaterial(36)}`;
const PEM = generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ type: 'pkcs8', format: 'pem' }).trim();

/** Ingests `texts` in one request and returns the stored version of each. */
async function ingestAndReadBack(texts, ws = createWorkspaceClient(service)) {
  await ws.ingest(...texts.map((text, i) => createMessage(`marker${i} ${text}`, { channel: `c${i}` })));
  return Array.fromAsync(texts.keys(), async (i) => (await ws.recallTexts(`marker${i}`))[0].replace(`marker${i} `, ''));
}

test.each([
  ['a GitHub token', '$', TOKEN],
  ['an Anthropic key', '$', `sk-ant-api03-${createKeyMaterial(93)}AA`],
  ['a key of an OpenAI-compatible provider', '$', `sk-${createKeyMaterial(32)}`],
  ['a Google key', '$', `AIza${createKeyMaterial(35)}`],
  ['an AWS key', 'AWS_SECRET_ACCESS_KEY=$', createKeyMaterial(40)],
  ['an AWS key in quotes', 'aws_secret_access_key = "$"', createKeyMaterial(40)],
  ['a JSON Web Token', '$', `eyJ${createKeyMaterial(20)}.eyJ${createKeyMaterial(40)}.${createKeyMaterial(43)}`],
  ['a bearer token', 'Authorization: Bearer $', createKeyMaterial(40)],
  ['a private key', '$', PEM],
  ['a password in a URL', 'postgres://app:$@db.example:5432/app', 'hunter2hunter2'],
  ['a password with special characters', 'redis://:$@cache.example', 'p/a?s@s#word'],
  ['a password in a query', 'jdbc:mysql://db.example/app?password=$&ssl=true', 'hunter2hunter2'],
  ['a token in a query', 'https://api.example/v1?access_token=$', createKeyMaterial(20)],
])('%s is fully masked, in English, Japanese and Chinese text', async (_, template, secret) => {
  const createSentences = (value) => [`Use ${value} and ${value} today.`, `鍵は${value}です。`, `密钥是${value}，联系a@b.example`];
  expect(await ingestAndReadBack(createSentences(template.replace('$', secret)))).toEqual(
    createSentences(template.replace('$', '********')),
  );
});

test('ordinary text, and URLs without a password, are not masked', async () => {
  const texts = [
    'I forgot my password, and the token has expired.',
    'See https://example.com:8443/a/b?page=2#top or mail mina@example.com',
    'git clone ssh://git@example.com:2222/team/app.git',
    'http://localhost:3000を見てください@田中',
    '请看https://example.com，时间:下午@小王',
    'http://localhost:5173/@vite/client and http://localhost:3000/users/mina@example.com',
    '{"url":"https://example.com","email":"mina@example.com"}',
    'docker://nginx:latest@sha256:0a1b2c',
    'Commit 3f786850e387550fdab836ed7e6dc881de23001b fixes sk-learn-pipeline-for-the-weekly-sales-report.',
    'It uses Bearer authentication/authorization.',
    'Its name is AWS_SECRET_ACCESS_KEY=',
    createKeyMaterial(40),
  ];
  expect(await ingestAndReadBack(texts)).toEqual(texts);
});

test('MASK_SECRETS can be disabled', async () => {
  const ws = createWorkspaceClient(await startTestService({ EMBEDDING_MODEL_GROUP: 'none', MASK_SECRETS: false }));
  expect(await ingestAndReadBack([TOKEN], ws)).toEqual([TOKEN]);
});
