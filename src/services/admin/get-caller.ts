import type { Caller } from '../../core/domain/caller.js';

export const describeCaller = ({ name, role, workspaces, boundOwnerId }: Caller) => ({
  name,
  role,
  workspaces,
  ownerId: boundOwnerId,
  allWorkspaces: !workspaces,
});
