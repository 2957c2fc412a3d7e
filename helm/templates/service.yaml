apiVersion: v1
kind: Service
metadata:
  {{- include "memoryd.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector:
    {{- include "memoryd.selectorLabels" . | nindent 4 }}
  ports:
    - name: {{ include "memoryd.httpPortName" . }}
      port: 8470
    - name: {{ include "memoryd.grpcPortName" . }}
      port: 8471
