/** The limits that the .proto files document. Lengths are in code points. */
export const LIMITS = {
  requestBytes: 16 * 2 ** 20,
  /** The number of fields and list entries in a request, at any depth. The largest valid Ingest has under 130,000. */
  values: 130_000,
  /** The same for Import, which must accept a memory with the maximum number of links. */
  importValues: 1_200_000,
  /** The number of events in one Ingest. */
  events: 1000,
  text: 100_000,
  /** The length of a manually written memory, and of a workspace's `instructions`. */
  writtenText: 2000,
  /** The length of `Failure.text`. */
  failureText: 2000,
  name: 256,
  /** Leaves room for the prefix of an owner's default channel. */
  ownerId: 250,
  tags: 16,
  /** The length of a tag or a metadata key. */
  tag: 128,
  workspace: 128,
} as const;
