import { create, toBinary, toJsonString } from '@bufbuild/protobuf';
import { expect, test } from 'vitest';
import { IngestRequestSchema } from '../../src/gen/memory/v1/memory_pb.js';
import { extractEventSources } from '../../src/server/nats/decode-message.js';

const EVENT_COUNT = 60_000;
const events = Array.from({ length: EVENT_COUNT }, (_, i) => ({
  event: { case: 'message', value: { id: `m${i}`, channel: 'general', author: 'Ken', text: 'Good morning.' } },
}));
const oversizedRequest = create(IngestRequestSchema, { events });

test.each([
  ['application/json', () => Buffer.from(toJsonString(IngestRequestSchema, oversizedRequest))],
  ['application/proto', () => toBinary(IngestRequestSchema, oversizedRequest)],
])('extractEventSources parses a request far above the event limit, as %s', (contentType, encode) => {
  expect(extractEventSources({ contentType, payload: encode() })).toHaveLength(EVENT_COUNT);
});
