import type { JetStreamManager, MsgRequest, StoredMsg } from '@nats-io/jetstream';
import { headers } from '@nats-io/transport-node';
import { decodeSubjectToken, encodeSubjectToken } from '../../core/api/nats-subjects.js';
import { maskSecretsInText } from '../../core/text/secret-masking.js';
import { collapseWhitespace, truncateText } from '../../core/text/strings.js';
import { maskPayload } from './dead-letter-masking.js';
import type { Envelope, Rejection } from './decode-message.js';
import { DEAD_LETTER_STREAM, DEAD_LETTER_SUBJECT_PREFIX } from './streams.js';

export interface DeadLetter extends Rejection {
  seq: number;
  time: number;
}

/** The part of the server's `max_payload` that is reserved for headers. Memory-Reason and Memory-Token are the largest. */
const RESERVED_HEADER_BYTES = 24 * 1024;
const MAX_SUBJECT_TOKEN_LENGTH = 1600;
const MAX_REASON_LENGTH = 500;
const MAX_CONTENT_TYPE_LENGTH = 100;

export const ALL_WORKSPACES = Symbol('all workspaces');

/** Dead letters are stored under the workspace parsed from the original subject, even a malformed one, so that its admin can list them. */
const getDeadLetterSubject = (workspace: string) =>
  DEAD_LETTER_SUBJECT_PREFIX + encodeSubjectToken(workspace).slice(0, MAX_SUBJECT_TOKEN_LENGTH);

function toDeadLetter({ seq, time, header, data }: StoredMsg): DeadLetter {
  const getHeader = (name: string) => decodeURIComponent(header.get(name));
  const envelope: Envelope = {
    subjectToken: getHeader('Memory-Token'),
    contentType: getHeader('Content-Type'),
    deduplicationKey: getHeader('Nats-Msg-Id'),
    publishedAt: Number(getHeader('Memory-Published')),
    payload: data,
  };
  return { seq, time: time.getTime(), reason: getHeader('Memory-Reason'), envelope };
}

/** The JetStream stream that holds rejected events. */
export class DeadLetterStream {
  constructor(
    private readonly manager: JetStreamManager,
    private readonly maxPayloadBytes: number,
  ) {}

  async addDeadLetter({ envelope, reason }: Rejection): Promise<void> {
    const payload = await maskPayload(envelope);
    // A partial payload could not be parsed, so a deletion could never find its text. An oversized one is therefore dropped entirely.
    const isOversized = payload.length > this.maxPayloadBytes - RESERVED_HEADER_BYTES;
    const messageHeaders = headers();
    const setHeader = (name: string, value: string) =>
      messageHeaders.set(name, value.toWellFormed().replace(/[^ -$&-~]/gu, encodeURIComponent));
    setHeader(
      'Memory-Reason',
      truncateText(collapseWhitespace(await maskSecretsInText(reason)), MAX_REASON_LENGTH) +
        (isOversized ? ' (payload truncated to 0 bytes: it exceeds the NATS max_payload)' : ''),
    );
    setHeader('Memory-Token', truncateText(envelope.subjectToken, MAX_SUBJECT_TOKEN_LENGTH));
    setHeader('Memory-Published', String(envelope.publishedAt));
    setHeader('Content-Type', truncateText(envelope.contentType || 'application/json', MAX_CONTENT_TYPE_LENGTH));
    const subject = getDeadLetterSubject(decodeSubjectToken(envelope.subjectToken).workspace);
    await this.manager
      .jetstream()
      .publish(subject, isOversized ? new Uint8Array() : payload, { headers: messageHeaders, msgID: envelope.deduplicationKey });
  }

  /** Yields the dead letters of `workspace` in sequence order, starting at `startSeq`. */
  async *iterateDeadLetters(workspace: string | typeof ALL_WORKSPACES, startSeq = 1): AsyncGenerator<DeadLetter> {
    for (
      let letter = await this.findNextDeadLetter(workspace, startSeq);
      letter;
      letter = await this.findNextDeadLetter(workspace, letter.seq + 1)
    )
      yield letter;
  }

  async findNextDeadLetter(workspace: string | typeof ALL_WORKSPACES, startSeq: number): Promise<DeadLetter | undefined> {
    const subject = workspace === ALL_WORKSPACES ? `${DEAD_LETTER_SUBJECT_PREFIX}>` : getDeadLetterSubject(workspace);
    // The server accepts `seq` with `next_by_subj` since NATS 2.9, but the client's types omit that combination.
    const query = { seq: startSeq, next_by_subj: subject } as MsgRequest;
    const storedMessage = await this.manager.streams.getMessage(DEAD_LETTER_STREAM, query);
    return storedMessage ? toDeadLetter(storedMessage) : undefined;
  }

  async deleteDeadLetter(seq: number): Promise<void> {
    await this.manager.streams.deleteMessage(DEAD_LETTER_STREAM, seq).catch(async (error) => {
      // Ignore the error if a concurrent call has already deleted the message.
      if (await this.manager.streams.getMessage(DEAD_LETTER_STREAM, { seq })) throw error;
    });
  }

  async countDeadLetters(): Promise<number> {
    return (await this.manager.streams.info(DEAD_LETTER_STREAM)).state.messages;
  }
}
