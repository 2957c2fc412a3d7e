import { execFileSync } from 'node:child_process';
import { Code } from '@connectrpc/connect';
import { describe, expect, onTestFinished, test } from 'vitest';
import { connectGrpc, Mode, Phase } from '../../src/client/grpc.js';
import { startTestService } from '../support/service.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';

const IMPORT_TRACER_SCRIPT = `
  import { registerHooks } from 'node:module';
  registerHooks({ resolve(name, context, next) {
    if (!/^(\\.|node:)/.test(name) && /dist\\/(client|core)\\//.test(context.parentURL ?? '') && !context.parentURL.includes('node_modules')) console.log(name);
    if (/dist\\/(?!client|gen|core\\/util)/.test(next(name, context).url.replace(/.*node_modules.*/, ''))) console.log('server code');
    return next(name, context);
  } });
  await import(process.argv[1]);`;

test.each([
  ['memoryd', /^@(bufbuild\/protobuf|connectrpc\/connect|opentelemetry\/api)/],
  ['memoryd/grpc', /^@(bufbuild\/protobuf|grpc\/grpc-js|opentelemetry\/api)/],
])('%s imports no server code', (entry, allowedPattern) => {
  const importedModules = execFileSync(process.execPath, ['--input-type=module', '-e', IMPORT_TRACER_SCRIPT, entry], { encoding: 'utf8' })
    .trim()
    .split('\n');
  for (const name of importedModules) expect(name).toMatch(allowedPattern);
});

describe('the streams of the grpc-js client', () => {
  async function createFixture() {
    const service = await startTestService({ EMBEDDING_MODEL_GROUP: 'none', SHUTDOWN_SECONDS: 0.5 });
    const grpc = connectGrpc(new URL(service.grpcUrl).host);
    onTestFinished(grpc.close);
    await createWorkspaceClient(grpc, 'acme').ingest(createMessage('The cat is Tama.'));
    const [{ records }] = await Array.fromAsync(grpc.admin.export({ workspace: 'acme' }));
    return { service, ...grpc, requests: records.map((record) => ({ workspace: 'copy', records: [record] })) };
  }

  test('a response stream can complete, be canceled, or fail', async () => {
    const { memory } = await createFixture();
    for await (const { progress } of memory.rebuild({ workspace: 'acme', mode: Mode.REINDEX })) if (progress.jobId) break;
    expect((await Array.fromAsync(memory.watchRebuild({ workspace: 'acme' }))).at(-1).progress.phase).toBe(Phase.DONE);
    await expect(Array.fromAsync(memory.watchRebuild({ workspace: 'other' }))).rejects.toMatchObject({ code: Code.NotFound });
  });

  test('a request stream is sent, and a client or server error ends the call', async () => {
    const { admin, requests } = await createFixture();
    async function* generateThenThrow() {
      yield requests[0];
      throw new Error('the disk is gone');
    }
    function* generateForever() {
      for (;;) yield requests[0];
    }
    await expect(admin.import(generateThenThrow())).rejects.toThrow('the disk is gone');
    await expect(admin.import(generateForever())).rejects.toMatchObject({
      code: Code.InvalidArgument,
      details: 'records[0].header is given twice',
    });
    expect(await admin.import(requests)).toMatchObject({ events: { added: 1 } });
  });

  test('a shutdown ends an import that is waiting for the next request', async () => {
    const { service, admin, requests } = await createFixture();
    async function* generateThenBlock() {
      yield* requests.slice(0, -1);
      await new Promise(() => {});
    }
    const outcome = admin.import(generateThenBlock()).catch((error) => error.details);
    await expect.poll(async () => (await admin.getWorkspace({ workspace: 'copy' })).workspace.messages).toBe(1);
    await service.restart();
    expect(await outcome).toContain('shutting down');
  });
});
