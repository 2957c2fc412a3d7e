{{/* Secret data for the URLs set directly in the values, which may contain passwords. */}}
{{- define "memoryd.urlSecretData" -}}
{{- range $component := list "database" "weaviate" "nats" }}
{{- with (get $.Values $component).url }}
{{ $component }}: {{ b64enc . | quote }}
{{- end }}
{{- end }}
{{- end }}

{{- define "memoryd.env" -}}
{{- $plainSettings := dict "HOST" "0.0.0.0" "DATA_DIR" "/data" "SHUTDOWN_SECONDS" .Values.shutdown.drainSeconds }}
{{- if .Values.auth.trustNetwork }}
  {{- $_ := set $plainSettings "TRUST_NETWORK" true }}
{{- else }}
  {{- $_ := set $plainSettings "AUTH_TOKENS_FILE" "/run/memoryd/tokens/tokens.json" }}
{{- end }}
{{- if .Values.tls.secretName }}
  {{- $_ := set $plainSettings "TLS_CERT_FILE" "/run/memoryd/tls/tls.crt" }}
  {{- $_ := set $plainSettings "TLS_KEY_FILE" "/run/memoryd/tls/tls.key" }}
{{- end }}
{{- with .Values.weaviate.grpcUrl }}
  {{- $_ := set $plainSettings "WEAVIATE_GRPC_URL" . }}
{{- end }}
{{- with .Values.weaviate.replicationFactor }}
  {{- $_ := set $plainSettings "WEAVIATE_REPLICATION_FACTOR" . }}
{{- end }}
{{- if and .Values.weaviate.consistencyLevel (or .Values.weaviate.url .Values.weaviate.urlSecret) }}
  {{- $_ := set $plainSettings "WEAVIATE_CONSISTENCY_LEVEL" .Values.weaviate.consistencyLevel }}
{{- end }}
{{- if .Values.database.caSecret }}
  {{- $_ := set $plainSettings "DATABASE_CA_FILE" "/run/memoryd/database/ca.crt" }}
{{- end }}
{{- /* The image's model directory is read-only. */}}
{{- if or .Values.settings.LOCAL_MODEL .Values.settings.LOCAL_MODEL_FILE .Values.settings.LOCAL_RERANK_MODEL .Values.settings.LOCAL_RERANK_MODEL_FILE }}
  {{- $_ := set $plainSettings "LOCAL_MODEL_CACHE_DIR" "/data/models" }}
{{- end }}

{{- $secretRefs := deepCopy .Values.secretSettings }}
{{- range $component := list "database" "weaviate" "nats" }}
  {{- $config := get $.Values $component }}
  {{- $defaultSecretRef := dict "name" (printf "%s-urls" (include "memoryd.fullname" $)) "key" $component }}
  {{- if or $config.url $config.urlSecret }}
    {{- $_ := set $secretRefs (printf "%s_URL" (upper $component)) ($config.urlSecret | default $defaultSecretRef) }}
  {{- end }}
{{- end }}
{{- with .Values.weaviate.apiKeySecret }}
  {{- $_ := set $secretRefs "WEAVIATE_API_KEY" . }}
{{- end }}

{{- range $name, $value := mergeOverwrite $plainSettings .Values.settings }}
- name: MEMORY_{{ $name }}
  {{- /* Non-strings are serialized as JSON, because the default format renders 1000000 as 1e+06. */}}
  value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}
{{- end }}
{{- range $name, $reference := $secretRefs }}
- name: MEMORY_{{ $name }}
  valueFrom:
    secretKeyRef: {{ toJson $reference }}
{{- end }}
{{- with .Values.tracing.endpoint }}
- name: OTEL_EXPORTER_OTLP_ENDPOINT
  value: {{ quote . }}
{{- end }}
{{- with .Values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}
