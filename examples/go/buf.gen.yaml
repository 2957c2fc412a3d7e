version: v2
clean: true
inputs:
  - directory: ../../proto
# The protos do not set go_package, so that each user can choose an import path.
managed:
  enabled: true
  override:
    - file_option: go_package_prefix
      value: example.com/memoryclient/gen
plugins:
  - local: [go, tool, protoc-gen-go]
    out: gen
    opt: paths=source_relative
  - local: [go, tool, protoc-gen-go-grpc]
    out: gen
    opt: paths=source_relative
