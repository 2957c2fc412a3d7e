export const EVENT_SUBJECT_PREFIX = 'memory.events.';
export const PROTO_CONTENT_TYPE = 'application/proto';

/** Encodes a workspace name as one NATS subject token: every byte outside `A-Za-z0-9_-` is percent-encoded. */
export const encodeSubjectToken = (workspace: string) =>
  encodeURIComponent(workspace).replace(/[.!~*'()]/g, (character) => `%${character.charCodeAt(0).toString(16).toUpperCase()}`);

export const getEventSubject = (workspace: string) => EVENT_SUBJECT_PREFIX + encodeSubjectToken(workspace);

/** `isCanonical` is true if `token` is the encoding that `encodeSubjectToken` produces, which subject permissions rely on. */
export function decodeSubjectToken(token: string): { workspace: string; isCanonical: boolean } {
  try {
    const workspace = decodeURIComponent(token);
    return { workspace, isCanonical: encodeSubjectToken(workspace) === token.replace(/%../g, (byte) => byte.toUpperCase()) };
  } catch {
    return { workspace: token, isCanonical: false };
  }
}
