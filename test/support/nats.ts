import { jetstreamManager } from '@nats-io/jetstream';
import { connect, headers } from '@nats-io/transport-node';
import { expect, onTestFinished } from 'vitest';
import { publisher } from '../../src/client/nats.js';
import { startNats } from './servers/nats.mjs';

/** Starts a NATS server and a client connection for one test. */
export async function startTestNats(config = '', options = {}) {
  const server = await startNats(config);
  onTestFinished(server.remove);
  const connection = await connect({ servers: server.url, maxReconnectAttempts: -1, reconnectTimeWait: 100, ...options });
  onTestFinished(() => connection.close());
  const manager = await jetstreamManager(connection);
  const jetstream = manager.jetstream();
  const countMessages = async (stream) => (await manager.streams.info(stream)).state.messages;
  return {
    server,
    manager,
    countMessages,
    settings: { NATS_URL: server.url, EMBEDDING_MODEL_GROUP: 'none', LEASE_SECONDS: 3 },
    publish: (workspace, ...events) => publisher(jetstream).publish({ workspace, events }),
    /** Publishes a string or byte `payload` unchanged, and any other value as JSON. `subjectToken` is the encoded workspace name. */
    publishRaw(subjectToken, payload, contentType = '') {
      const messageHeaders = headers();
      if (contentType) messageHeaders.set('content-type', contentType);
      const data = typeof payload === 'string' || payload instanceof Uint8Array ? payload : JSON.stringify(payload);
      return jetstream.publish(`memory.events.${subjectToken}`, data, contentType ? { headers: messageHeaders } : {});
    },
    waitUntilConsumed: () => expect.poll(() => countMessages('MEMORY_EVENTS')).toBe(0),
  };
}
