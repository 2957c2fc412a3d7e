version: v2
clean: true
plugins:
  - local: protoc-gen-py
    out: src/memoryd_client/_gen
  - local: protoc-gen-connectrpc
    out: src/memoryd_client/_gen
