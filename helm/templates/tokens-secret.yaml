{{- /*
A hook that is rendered only if the Secret does not exist. Helm does not manage hook resources, so an upgrade does not revert edits,
and a rollback does not restore a revoked token.
*/ -}}
{{- $name := include "memoryd.tokenSecretName" . }}
{{- if not (or .Values.auth.trustNetwork .Values.auth.existingSecret) }}
{{- if not (lookup "v1" "Secret" .Release.Namespace $name) }}
{{- $token := randAlphaNum 48 }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "memoryd.releaseLabels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
data:
  admin-token: {{ b64enc $token | quote }}
  tokens.json: {{ dict "name" "admin" "token" $token "workspaces" (list "*") "role" "admin" | list | toJson | b64enc | quote }}
{{- end }}
{{- end }}
