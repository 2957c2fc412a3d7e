import { z } from 'zod';
import { LIMITS } from '../../core/api/limits.js';
import { ROLES } from '../../core/domain/caller.js';
import { countCodePoints } from '../../core/text/strings.js';

const EXAMPLE_JSON = '[{"token": "…", "workspaces": ["*"], "role": "read"}]';

const isOwnerId = (id: string) => id !== '' && countCodePoints(id) <= LIMITS.ownerId && id.isWellFormed() && !id.includes('\0');

const tokenEntrySchema = z
  .strictObject(
    {
      token: z.string({ error: 'must be a string' }).regex(/^[!-~]+$/, 'must be printable ASCII with no spaces'),
      workspaces: z.array(z.string({ error: 'must be a workspace name' }).min(1, 'must be a workspace name'), {
        error: 'must be a list of workspace names, or ["*"]',
      }),
      role: z.enum(ROLES, { error: `must be one of ${ROLES.join(', ')}` }),
      name: z.string({ error: 'must be a string' }).optional(),
      ownerId: z
        .string({ error: 'must be a string' })
        .refine(isOwnerId, `must be 1 to ${LIMITS.ownerId} characters, without NUL`)
        .optional(),
      private: z.boolean({ error: 'must be true or false' }).optional(),
    },
    { error: 'must hold token, workspaces and role, and nothing else but name, ownerId and private' },
  )
  .refine((entry) => !(entry.ownerId && entry.private === false), 'must not have both ownerId and "private": false')
  .refine(
    (entry) => entry.role !== 'admin' || (!entry.ownerId && entry.private !== false),
    'must not restrict the role admin, which can export everything',
  );

export type TokenEntry = z.infer<typeof tokenEntrySchema>;

/** Parses a JSON array of token entries. Error messages never quote the input, because it contains secrets. */
export const tokenListSchema = z.string().transform((text, context): TokenEntry[] => {
  let problem = `must be JSON, such as ${EXAMPLE_JSON}`;
  try {
    const result = z.array(tokenEntrySchema, { error: `must be a list, such as ${EXAMPLE_JSON}` }).safeParse(JSON.parse(text.trim()));
    if (result.success) return result.data;
    const [issue] = result.error.issues;
    problem = `${z.core.toDotPath(issue?.path ?? [])} ${issue?.message}`.trim();
  } catch {}
  context.addIssue(problem);
  return z.NEVER;
});
