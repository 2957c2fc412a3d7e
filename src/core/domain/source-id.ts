/** Identifies an event in its workspace. */
export interface Source {
  channel: string;
  id: string;
}

/** Neither `channel` nor `id` may contain NUL, so keys are unique. */
export const toSourceKey = ({ channel, id }: Source) => `${channel}\0${id}`;

export const getEventSource = (event: { channel: string; sourceId: string }): Source => ({ channel: event.channel, id: event.sourceId });
