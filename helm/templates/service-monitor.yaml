{{- if .Values.serviceMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "memoryd.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "memoryd.releaseLabels" . | nindent 6 }}
  endpoints:
    - port: {{ include "memoryd.httpPortName" . }}
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      {{- with .Values.tls.secretName }}
      scheme: https
      tlsConfig:
        serverName: {{ include "memoryd.host" $ }}
        ca:
          secret:
            name: {{ . }}
            key: ca.crt
      {{- end }}
{{- end }}
