import { connect } from '../../src/client/connect.js';

export const ROLES = ['read', 'write', 'admin'];

export const getToken = (role, workspace) => `${role}-token-for-${workspace}-0123456789`;
export const createGrant = (role, workspace) => ({ token: getToken(role, workspace), role, workspaces: [workspace] });

/** Settings with one token per role for each of `acme`, `other` and `*`. The test service's default clients use the `*` admin token. */
export const AUTH_SETTINGS = {
  AUTH_TOKENS: JSON.stringify(ROLES.flatMap((role) => ['acme', 'other', '*'].map((workspace) => createGrant(role, workspace)))),
  TOKEN: getToken('admin', '*'),
  EMBEDDING_MODEL_GROUP: 'none',
};

export const createClients = (service, role, workspace) => connect(service.httpUrl, { token: getToken(role, workspace) });
