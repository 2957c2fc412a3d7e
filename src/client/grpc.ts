import { Readable, type Writable } from 'node:stream';
import {
  create,
  type DescMethod,
  type DescService,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from '@bufbuild/protobuf';
import { type CallOptions, type ChannelCredentials, Client, type ClientOptions, credentials, Metadata } from '@grpc/grpc-js';
import { MemoryAdminService } from '../gen/memory/v1/admin_pb.js';
import { MemoryService } from '../gen/memory/v1/memory_pb.js';
import { buildCallHeaders, type ClientAuth } from './headers.js';

export * from './messages.js';

export type GrpcCallOptions = CallOptions & { metadata?: Metadata };

type RequestInput<Method extends DescMethod> = MessageInitShape<Method['input']>;
type ResponseMessage<Method extends DescMethod> = MessageShape<Method['output']>;
type Stream<Item> = AsyncIterable<Item> | Iterable<Item>;

type MethodCaller<Method extends DescMethod> = Method['methodKind'] extends 'server_streaming'
  ? (request: RequestInput<Method>, options?: GrpcCallOptions) => AsyncIterable<ResponseMessage<Method>>
  : Method['methodKind'] extends 'client_streaming'
    ? (requests: Stream<RequestInput<Method>>, options?: GrpcCallOptions) => Promise<ResponseMessage<Method>>
    : (request: RequestInput<Method>, options?: GrpcCallOptions) => Promise<ResponseMessage<Method>>;

/** A failed call throws a grpc-js ServiceError. A server stream starts on first iteration, and is cancelled when iteration stops. */
export type GrpcClient<Service extends DescService> = { [Name in keyof Service['method']]: MethodCaller<Service['method'][Name]> };

export interface GrpcOptions extends ClientAuth {
  /** Default: no TLS. */
  credentials?: ChannelCredentials;
  channelOptions?: ClientOptions;
}

export interface GrpcClients {
  memory: GrpcClient<typeof MemoryService>;
  admin: GrpcClient<typeof MemoryAdminService>;
  close(): void;
}

/** The grpc-js default is 4 MiB, which a full page of memories can exceed. */
const MAX_RECEIVE_BYTES = 64 * 2 ** 20;

function createMethodCaller(client: Client, auth: ClientAuth, { parent, name, input, output, methodKind }: DescMethod) {
  type RequestShape = MessageInitShape<typeof input>;
  const path = `/${parent.typeName}/${name}`;
  const serialize = (request: RequestShape) => Buffer.from(toBinary(input, create(input, request)));
  const deserialize = (bytes: Buffer) => fromBinary(output, bytes);
  const buildMetadata = (callerMetadata: Metadata | undefined) => {
    const metadata = callerMetadata?.clone() ?? new Metadata();
    for (const [name, value] of buildCallHeaders(auth)) if (metadata.get(name).length === 0) metadata.set(name, value);
    return metadata;
  };

  const callUnary = (request: RequestShape, { metadata, ...options }: GrpcCallOptions = {}) =>
    new Promise((resolve, reject) => {
      client.makeUnaryRequest(path, serialize, deserialize, request, buildMetadata(metadata), options, (error, response) =>
        error ? reject(error) : resolve(response),
      );
    });

  async function* callServerStream(request: RequestShape, { metadata, ...options }: GrpcCallOptions = {}) {
    const call = client.makeServerStreamRequest(path, serialize, deserialize, request, buildMetadata(metadata), options);
    // cancel() emits an error after iteration has stopped. Without a listener, it would be an uncaught exception.
    call.on('error', () => {});
    try {
      yield* call;
    } finally {
      call.cancel();
    }
  }

  const callClientStream = (requests: Stream<RequestShape>, { metadata, ...options }: GrpcCallOptions = {}) =>
    new Promise((resolve, reject) => {
      const call = client.makeClientStreamRequest(path, serialize, deserialize, buildMetadata(metadata), options, (error, response) => {
        requestStream.destroy();
        return error ? reject(error) : resolve(response);
      });
      const requestStream = Readable.from(requests, { highWaterMark: 1 }).on('error', (error) => {
        reject(error);
        call.cancel();
      });
      requestStream.pipe(call as Writable);
    });

  return methodKind === 'server_streaming' ? callServerStream : methodKind === 'client_streaming' ? callClientStream : callUnary;
}

const bindService = <Service extends DescService>(service: Service, client: Client, auth: ClientAuth) =>
  Object.fromEntries(
    service.methods.map((method) => [method.localName, createMethodCaller(client, auth, method)]),
  ) as unknown as GrpcClient<Service>;

/** Creates typed clients that share one @grpc/grpc-js channel. `address` is the `host:port` of the service's gRPC port. */
export function connectGrpc(address = '127.0.0.1:8471', options: GrpcOptions = {}): GrpcClients {
  const channelOptions = { 'grpc.max_receive_message_length': MAX_RECEIVE_BYTES, ...options.channelOptions };
  const client = new Client(address, options.credentials ?? credentials.createInsecure(), channelOptions);
  return {
    memory: bindService(MemoryService, client, options),
    admin: bindService(MemoryAdminService, client, options),
    close: () => client.close(),
  };
}
