{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "memoryd.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "memoryd.selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress{{ if .Values.networkPolicy.egress }}, Egress{{ end }}]
  {{- /* Ports are not restricted, because a service mesh may route traffic to its proxy's port. */}}
  ingress:
    - from:
        - podSelector:
            matchLabels:
              {{- include "memoryd.releaseLabels" . | nindent 14 }}
              app.kubernetes.io/component: test
        {{- with .Values.networkPolicy.from }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  {{- with .Values.networkPolicy.egress }}
  egress:
    - ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
