apiVersion: v2
name: memoryd
description: Long-term memory for AI agents
type: application
version: 0.1.0
appVersion: "0.1.0"
# For gRPC probes.
kubeVersion: ">=1.27.0-0"
