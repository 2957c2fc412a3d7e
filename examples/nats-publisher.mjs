// Publishes a message and a task result. JetStream retains them until the service has stored them.
import { jetstream } from '@nats-io/jetstream';
import { connect } from '@nats-io/transport-node';
import { publisher } from 'memoryd/nats';

const { MEMORY_NATS_URL: servers = 'nats://127.0.0.1:4222', MEMORY_NATS_TOKEN: token, MEMORY_WORKSPACE: workspace = 'acme' } = process.env;

// The ids make publishing idempotent.
const message = { channel: 'release', id: 'nats-1', author: 'Omar', text: 'We release on Thursdays.' };
const result = { channel: 'release', id: 'nats-2', task: 'Find why the build is slow', conclusion: 'The image cache was off.' };
const events = [{ event: { case: 'message', value: message } }, { event: { case: 'taskResult', value: result } }];

const connection = await connect({ servers, token });
try {
  await publisher(jetstream(connection)).publish({ workspace, events });
  console.log(`Published ${events.length} events to ${workspace}.`);
} finally {
  await connection.drain();
}
