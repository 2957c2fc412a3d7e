version: v2
clean: true
inputs:
  - directory: proto
  - directory: node_modules/grpc-health-check/proto
  - directory: node_modules/@grpc/reflection/build/proto
    paths:
      - node_modules/@grpc/reflection/build/proto/grpc/reflection
plugins:
  - local: protoc-gen-es
    out: src/gen
    opt: [target=ts, import_extension=js]
