{{- with include "memoryd.urlSecretData" . -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "memoryd.fullname" $ }}-urls
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "memoryd.labels" $ | nindent 4 }}
data:
  {{- trim . | nindent 2 }}
{{- end }}
