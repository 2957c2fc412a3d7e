import { createRegistry, type DescFile, type DescService, toBinary } from '@bufbuild/protobuf';
import { FileDescriptorProtoSchema } from '@bufbuild/protobuf/wkt';
import { Code, type ConnectRouter } from '@connectrpc/connect';
import { ServerReflection, type ServerReflectionRequest } from '../../gen/grpc/reflection/v1/reflection_pb.js';
import { ServerReflection as AlphaReflection } from '../../gen/grpc/reflection/v1alpha/reflection_pb.js';

type ReflectionRequest = Pick<ServerReflectionRequest, 'host' | 'messageRequest'>;

const listFileWithImports = (file: DescFile): DescFile[] => [file, ...file.dependencies.flatMap(listFileWithImports)];

/** Registers gRPC server reflection, both v1 and v1alpha, because clients use either. */
export function addReflectionServices(router: ConnectRouter, applicationServices: DescService[]): void {
  const services = [...applicationServices, ServerReflection, AlphaReflection];
  const files = [...new Set(services.flatMap(({ file }) => listFileWithImports(file)))];
  const registry = createRegistry(...files);
  // The registry has no entries for methods, so `package.Service.Method` is resolved through its service.
  const findFileBySymbol = (symbol: string) => (registry.get(symbol) ?? registry.get(symbol.replace(/\.\w+$/, '')))?.file;

  function createResponse({ messageRequest: query }: ReflectionRequest) {
    if (query.case === 'listServices') {
      return { case: 'listServicesResponse', value: { service: services.map(({ typeName }) => ({ name: typeName })) } } as const;
    }
    if (query.case === 'allExtensionNumbersOfType' && registry.getMessage(query.value)) {
      return { case: 'allExtensionNumbersResponse', value: { baseTypeName: query.value } } as const;
    }
    let file: DescFile | undefined;
    if (query.case === 'fileByFilename') file = files.find(({ proto }) => proto.name === query.value);
    if (query.case === 'fileContainingSymbol') file = findFileBySymbol(query.value);
    if (!file) return { case: 'errorResponse', value: { errorCode: Code.NotFound, errorMessage: 'not found' } } as const;
    const fileDescriptorProto = [...new Set(listFileWithImports(file))].map(({ proto }) => toBinary(FileDescriptorProtoSchema, proto));
    return { case: 'fileDescriptorResponse', value: { fileDescriptorProto } } as const;
  }

  // v1 and v1alpha differ only in their package name.
  for (const service of [ServerReflection, AlphaReflection as unknown as typeof ServerReflection]) {
    router.service(service, {
      async *serverReflectionInfo(requests) {
        for await (const request of requests)
          yield { validHost: request.host, originalRequest: request, messageResponse: createResponse(request) };
      },
    });
  }
}
