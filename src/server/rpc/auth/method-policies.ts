import type { DescMethod, DescService, Message } from '@bufbuild/protobuf';
import type { Caller, Role } from '../../../core/domain/caller.js';
import { ServerReflection } from '../../../gen/grpc/reflection/v1/reflection_pb.js';
import { ServerReflection as AlphaReflection } from '../../../gen/grpc/reflection/v1alpha/reflection_pb.js';
import { Health } from '../../../gen/health/v1/health_pb.js';
import { MemoryAdminService } from '../../../gen/memory/v1/admin_pb.js';
import { type ConsolidateRequest, type ForgetRequest, MemoryService } from '../../../gen/memory/v1/memory_pb.js';

export interface MethodPolicy {
  role: Role;
  /**
   * Which workspaces the token needs.
   * - Unset: the request's workspace.
   * - `listing`: the request's workspace, if it names one. Otherwise the handler filters its results to the token's workspaces.
   * - `service`: all workspaces.
   */
  resourceScope?: 'listing' | 'service';
  /** Returns true if the fields of `request` require the admin role instead of `role`. */
  needsAdmin?(request: Message, caller: Caller): boolean;
}

const [READ_POLICY, WRITE_POLICY, ADMIN_POLICY]: [MethodPolicy, MethodPolicy, MethodPolicy] = [
  { role: 'read' },
  { role: 'write' },
  { role: 'admin' },
];
const LISTING_POLICY: MethodPolicy = { role: 'read', resourceScope: 'listing' };
const SERVICE_ADMIN_POLICY: MethodPolicy = { role: 'admin', resourceScope: 'service' };

const toPolicyEntries = <Service extends DescService>(service: Service, policies: Record<keyof Service['method'], MethodPolicy>) =>
  service.methods.map((method) => [method, policies[method.localName]] as const);

/** Marks all methods of `service` as needing no token. Health probes cannot send one, and reflection exposes only the public schema. */
const toUnauthenticatedEntries = (service: DescService) => service.methods.map((method) => [method, 'open'] as const);

/** The authorization policy of each method, or `open` if it needs no token. A method without an entry is denied. */
export const METHOD_POLICIES = new Map<DescMethod, MethodPolicy | 'open' | undefined>([
  ...[Health, ServerReflection, AlphaReflection].flatMap(toUnauthenticatedEntries),
  ...toPolicyEntries(MemoryService, {
    ingest: WRITE_POLICY,
    recall: READ_POLICY,
    getSummary: READ_POLICY,
    consolidate: { role: 'write', needsAdmin: ({ retryParked }: ConsolidateRequest) => retryParked },
    rebuild: ADMIN_POLICY,
    watchRebuild: READ_POLICY,
    cancelRebuild: ADMIN_POLICY,
    prune: ADMIN_POLICY,
    forget: {
      role: 'write',
      needsAdmin: ({ authorId, channel, ownerId }: ForgetRequest, { boundOwnerId }) =>
        Boolean(authorId || channel || (ownerId && ownerId !== boundOwnerId)),
    },
  }),
  ...toPolicyEntries(MemoryAdminService, {
    getWorkspace: READ_POLICY,
    listWorkspaces: LISTING_POLICY,
    updateWorkspace: ADMIN_POLICY,
    // Deleting a workspace also removes its budgets, and its name from the usage records.
    deleteWorkspace: SERVICE_ADMIN_POLICY,
    listRebuilds: LISTING_POLICY,
    listMessages: READ_POLICY,
    listChannels: READ_POLICY,
    listMembers: READ_POLICY,
    listMemories: READ_POLICY,
    getMemory: READ_POLICY,
    createMemory: WRITE_POLICY,
    updateMemory: WRITE_POLICY,
    listFailures: READ_POLICY,
    retryFailures: ADMIN_POLICY,
    getUsage: LISTING_POLICY,
    getCaller: LISTING_POLICY,
    export: ADMIN_POLICY,
    import: ADMIN_POLICY,
    diagnose: SERVICE_ADMIN_POLICY,
  }),
]);
