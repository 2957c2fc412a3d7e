{{/* Checks that values.schema.json cannot express with a useful error message. */}}
{{- define "memoryd.validateValues" -}}
{{- if not (and .Values.image.repository (or .Values.image.tag .Values.image.digest)) }}
  {{- fail "set image.repository, and image.tag or image.digest: docs/deploy.md shows how to build and push the image" }}
{{- end }}

{{- if or .Values.autoscaling.enabled (gt (int .Values.replicaCount) 1) }}
  {{- $scalingOption := .Values.autoscaling.enabled | ternary "autoscaling" "replicaCount above 1" }}
  {{- if not (or .Values.database.url .Values.database.urlSecret) }}
    {{- fail (printf "%s requires database.url or database.urlSecret: replicas cannot share SQLite" $scalingOption) }}
  {{- end }}
  {{- if not (or .Values.weaviate.url .Values.weaviate.urlSecret) }}
    {{- fail (printf "%s requires weaviate.url or weaviate.urlSecret: replicas cannot share the embedded index" $scalingOption) }}
  {{- end }}
{{- end }}
{{- if and .Values.autoscaling.enabled (gt (int .Values.autoscaling.minReplicas) (int .Values.autoscaling.maxReplicas)) }}
  {{- fail (printf "autoscaling.minReplicas (%v) must not exceed autoscaling.maxReplicas (%v)" .Values.autoscaling.minReplicas .Values.autoscaling.maxReplicas) }}
{{- end }}

{{- range $component, $config := pick .Values "database" "weaviate" "nats" }}
  {{- if and $config.url $config.urlSecret }}
    {{- fail (printf "set %s.url or %s.urlSecret, not both" $component $component) }}
  {{- end }}
{{- end }}
{{- if and .Values.auth.trustNetwork .Values.auth.existingSecret }}
  {{- fail "set auth.trustNetwork or auth.existingSecret, not both" }}
{{- end }}

{{- $valuesKeyBySetting := dict
  "DATABASE_URL" "database.url" "NATS_URL" "nats.url"
  "WEAVIATE_URL" "weaviate.url" "WEAVIATE_GRPC_URL" "weaviate.grpcUrl" "WEAVIATE_API_KEY" "weaviate.apiKeySecret"
  "WEAVIATE_REPLICATION_FACTOR" "weaviate.replicationFactor" "WEAVIATE_CONSISTENCY_LEVEL" "weaviate.consistencyLevel"
  "AUTH_TOKENS" "auth.existingSecret" "AUTH_TOKENS_FILE" "auth.existingSecret" "TRUST_NETWORK" "auth.trustNetwork"
  "TLS_CERT_FILE" "tls.secretName" "TLS_KEY_FILE" "tls.secretName"
  "SHUTDOWN_SECONDS" "shutdown.drainSeconds" "DATA_DIR" "persistence" }}
{{- range $name := concat (keys .Values.settings) (keys .Values.secretSettings) }}
  {{- if hasPrefix "MEMORY_" $name }}
    {{- fail (printf "name the setting %s without its MEMORY_ prefix" $name) }}
  {{- else if hasKey $valuesKeyBySetting $name }}
    {{- fail (printf "%s is managed by the chart: use %s" $name (get $valuesKeyBySetting $name)) }}
  {{- else if has $name (list "HOST" "HTTP_PORT" "GRPC_PORT") }}
    {{- fail (printf "%s is managed by the chart and cannot be set: the probes and the Service depend on it" $name) }}
  {{- else if and (hasKey $.Values.settings $name) (regexMatch "(^TOKEN|_API_KEY)$" $name) }}
    {{- fail (printf "settings.%s would be readable in the Deployment: use secretSettings" $name) }}
  {{- end }}
{{- end }}
{{- range $setting := list "CONSOLIDATION_MODEL_GROUP" "EMBEDDING_MODEL_GROUP" }}
  {{- $group := get $.Values.settings $setting | toString }}
  {{- range $field := has $group (list "" "local" "none") | ternary list (list "BASE_URL" "MODEL") }}
    {{- $name := printf "MODEL_GROUP_%s_%s" (upper $group) $field }}
    {{- if not (or (hasKey $.Values.settings $name) (hasKey $.Values.secretSettings $name)) }}
      {{- fail (printf "settings.%s names a model group that requires settings.%s" $setting $name) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range .Values.extraEnv }}
  {{- if hasPrefix "MEMORY_" .name }}
    {{- fail (printf "%s belongs in settings or secretSettings, not in extraEnv" .name) }}
  {{- end }}
{{- end }}
{{- end }}
