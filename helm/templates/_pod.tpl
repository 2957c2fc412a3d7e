{{/* Pod spec fields shared by the server pods and the test pod. */}}
{{- define "memoryd.commonPodSpec" -}}
serviceAccountName: {{ include "memoryd.fullname" . }}
automountServiceAccountToken: false
{{- /* A Service named "memory" would otherwise set MEMORY_* variables. */}}
enableServiceLinks: false
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $field, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
{{- with $value }}
{{ $field }}:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{- define "memoryd.commonContainerSpec" -}}
{{- with .Values.image -}}
image: "{{ .repository }}{{ with .tag }}:{{ . }}{{ end }}{{ with .digest }}@{{ . }}{{ end }}"
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  {{- toYaml .Values.securityContext | nindent 2 }}
{{- end }}

{{/* Arguments: (list rootContext grpcHealthService httpPath). Uses HTTPS if TLS is enabled, because gRPC probes do not support TLS. */}}
{{- define "memoryd.probe" -}}
{{- if (first .).Values.tls.secretName -}}
httpGet:
  scheme: HTTPS
  port: 8470
  path: {{ index . 2 }}
{{- else -}}
grpc:
  port: 8471
  service: {{ index . 1 | quote }}
{{- end }}
timeoutSeconds: 3
{{- end }}
