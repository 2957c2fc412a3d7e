{{- /* Has no RBAC permissions. A service mesh uses it as the pods' identity. */ -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "memoryd.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
