import { clone, create, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import type { JetStreamClient } from '@nats-io/jetstream';
import { headers } from '@nats-io/transport-node';
import { getErrorMessage } from '../core/api/errors.js';
import { getEventSubject, PROTO_CONTENT_TYPE } from '../core/api/nats-subjects.js';
import { validateMessage } from '../core/api/validation.js';
import { type Event, EventSchema, IngestRequestSchema } from '../gen/memory/v1/memory_pb.js';
import { ChannelPrivacy, getEventContent } from './channel-privacy.js';
import { buildCallHeaders } from './headers.js';

export * from './messages.js';
export { getEventSubject as eventSubject };

export interface Publisher {
  /**
   * Resolves when JetStream acknowledges the message. Rejects, naming the field, a request that the service would dead-letter as invalid.
   * A request above the size limit of the server or the stream is published in order as several messages.
   */
  publish(request: { workspace: string; events: MessageInitShape<typeof EventSchema>[] }): Promise<void>;
}

/** The errors of the client for the server's `max_payload`, and of the server for the stream's `max_msg_size`. */
const MESSAGE_TOO_LARGE_ERROR = /max_payload size exceeded|message size exceeds maximum/;

function propagatePrivacy(events: Event[]): Event[] {
  const copies = events.map((event) => clone(EventSchema, event));
  const contents = copies.flatMap((event) => getEventContent(event) ?? []);
  const privacy = new ChannelPrivacy();
  for (const content of contents) privacy.recordContent(content);
  for (const content of contents) privacy.applyToContent(content);
  return copies;
}

/** Creates a typed publisher on an existing JetStream client. Set an `id` on each event to make republishing idempotent. */
export function publisher(jetstream: Pick<JetStreamClient, 'publish'>): Publisher {
  async function publishEvents(workspace: string, events: Event[]): Promise<void> {
    const messageHeaders = headers();
    messageHeaders.set('Content-Type', PROTO_CONTENT_TYPE);
    for (const [name, value] of buildCallHeaders()) messageHeaders.set(name, value);
    const payload = toBinary(IngestRequestSchema, create(IngestRequestSchema, { workspace, events }));
    try {
      await jetstream.publish(getEventSubject(workspace), payload, { headers: messageHeaders });
    } catch (error) {
      if (events.length < 2 || !MESSAGE_TOO_LARGE_ERROR.test(getErrorMessage(error))) throw error;
      const firstHalf = [...events];
      const secondHalf = firstHalf.splice(events.length >> 1);
      for (const half of [firstHalf, secondHalf]) await publishEvents(workspace, half);
    }
  }

  return {
    async publish(init) {
      const request = create(IngestRequestSchema, init);
      validateMessage(IngestRequestSchema, request, Date.now());
      await publishEvents(request.workspace, propagatePrivacy(request.events));
    },
  };
}
