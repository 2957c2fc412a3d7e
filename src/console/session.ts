// The state that every page shares: who the caller is, and the status of the open workspace.
import { createContext } from 'preact';
import { useContext } from 'preact/hooks';
import type { GetCallerResponse, Workspace } from '../client/messages.js';
import { ROLES, type Role } from '../core/domain/caller.js';
import { HealthCheckResponse_ServingStatus as Status } from '../gen/health/v1/health_pb.js';
import { health } from './api.js';
import { useLoad } from './hooks.js';

interface Session {
  caller?: GetCallerResponse;
  /** Polled. Null if no workspace is open, or if it does not exist. */
  status: Workspace | null;
  reloadStatus(): void;
}

export const SessionContext = createContext<Session>({ status: null, reloadStatus() {} });

/** The console offers only the actions that the caller's token allows. The service enforces them. */
export function getPermissions(caller: GetCallerResponse | undefined) {
  const hasRole = (role: Role) => ROLES.indexOf(caller?.role as Role) >= ROLES.indexOf(role);
  /** A token that is bound to an owner can change only that owner's items. */
  const canChange = (item: { ownerId: string } | undefined) => hasRole('write') && (!caller?.ownerId || item?.ownerId === caller.ownerId);
  return {
    canChange,
    canWrite: hasRole('write'),
    isAdmin: hasRole('admin'),
    isServiceAdmin: hasRole('admin') && Boolean(caller?.allWorkspaces),
  };
}

export function useSession() {
  const session = useContext(SessionContext);
  return { ...session, ...getPermissions(session.caller) };
}

/** Polls the health probes, which cost nothing. Maps the name of each configured component to whether it is healthy. */
export const useComponentHealth = () =>
  useLoad<Record<string, boolean | undefined>>(
    async (options) => {
      const { statuses } = await health.list({}, options);
      return Object.fromEntries(Object.entries(statuses).map(([name, { status }]) => [name, status === Status.SERVING]));
    },
    [],
    { isPolled: true },
  ).value;
