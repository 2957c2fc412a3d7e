{{- define "memoryd.name" -}}
{{ .Values.nameOverride | default .Chart.Name }}
{{- end }}

{{/* Truncated to 55 characters, so that a suffix fits within the 63-character limit. */}}
{{- define "memoryd.fullname" -}}
{{- $name := include "memoryd.name" . -}}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) -}}
{{ .Values.fullnameOverride | default $joined | trunc 55 | trimSuffix "-" }}
{{- end }}

{{- define "memoryd.releaseLabels" -}}
app.kubernetes.io/name: {{ include "memoryd.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The component label excludes the test pod from the Service. */}}
{{- define "memoryd.selectorLabels" -}}
{{ include "memoryd.releaseLabels" . }}
app.kubernetes.io/component: server
{{- end }}

{{- define "memoryd.labels" -}}
{{ include "memoryd.releaseLabels" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "memoryd.metadata" -}}
name: {{ include "memoryd.fullname" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "memoryd.labels" . | nindent 2 }}
{{- end }}

{{/* Non-empty if both the store and the index are external, which allows multiple replicas. */}}
{{- define "memoryd.isStateless" -}}
{{- if and (or .Values.database.url .Values.database.urlSecret) (or .Values.weaviate.url .Values.weaviate.urlSecret) }}true{{ end -}}
{{- end }}

{{- define "memoryd.tokenSecretName" -}}
{{ .Values.auth.existingSecret | default (printf "%s-tokens" (include "memoryd.fullname" .)) }}
{{- end }}

{{- define "memoryd.claimName" -}}
{{ .Values.persistence.existingClaim | default (include "memoryd.fullname" .) }}
{{- end }}

{{/* Istio infers the protocol from the port name. appProtocol is not set, because Linkerd treats the value `grpc` as opaque TCP. */}}
{{- define "memoryd.httpPortName" -}}
{{ empty .Values.tls.secretName | ternary "http" "https" }}
{{- end }}

{{- define "memoryd.grpcPortName" -}}
{{ empty .Values.tls.secretName | ternary "grpc" "tls-grpc" }}
{{- end }}

{{- define "memoryd.host" -}}
{{ include "memoryd.fullname" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "memoryd.url" -}}
{{ include "memoryd.httpPortName" . }}://{{ include "memoryd.host" . }}:8470
{{- end }}
