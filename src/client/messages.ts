export { timestampDate, timestampFromDate } from '@bufbuild/protobuf/wkt';
export * from '../gen/memory/v1/admin_pb.js';
export * from '../gen/memory/v1/memory_pb.js';
export * from '../gen/memory/v1/rebuild_pb.js';
export * from '../gen/memory/v1/transfer_pb.js';
export * from '../gen/memory/v1/types_pb.js';
export * from '../gen/memory/v1/usage_pb.js';
