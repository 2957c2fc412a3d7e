import type { RequestOptions } from 'node:https';

/** Replaces node:https in Connect's Node transport, so that TLS and the CA certificates are loaded only for an https:// URL. */
export const request = (url: string, options: RequestOptions) => process.getBuiltinModule('node:https').request(url, options);
