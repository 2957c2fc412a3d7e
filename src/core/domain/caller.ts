/** In ascending order of privilege: each role includes the permissions of the previous one. */
export const ROLES = ['read', 'write', 'admin'] as const;
export type Role = (typeof ROLES)[number];

export interface Caller {
  role: Role;
  /** The workspaces that the caller may access. Undefined means all. */
  workspaces: string[] | undefined;
  /** Restricts the caller to shared data and this owner's. Empty if the caller has no access to any private data. */
  boundOwnerId?: string | undefined;
  /** Identifies the caller in logs and spans. */
  name?: string | undefined;
}

/** A caller that the network or NATS has authorized. */
export const TRUSTED_CALLER: Caller = { role: 'admin', workspaces: undefined };

export const hasRole = (caller: Caller, role: Role) => ROLES.indexOf(caller.role) >= ROLES.indexOf(role);

export const canReadPrivate = (caller: Caller) => hasRole(caller, 'admin');
