apiVersion: v1
kind: Pod
metadata:
  name: {{ include "memoryd.fullname" . }}-doctor
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "memoryd.labels" . | nindent 4 }}
    app.kubernetes.io/component: test
  annotations:
    helm.sh/hook: test
    {{- /* Keeps the pod after the run, for `helm test --logs`. */}}
    helm.sh/hook-delete-policy: before-hook-creation
    {{- with .Values.testPodAnnotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- include "memoryd.commonPodSpec" . | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: doctor
      {{- include "memoryd.commonContainerSpec" . | nindent 6 }}
      args: [doctor]
      resources:
        requests: {cpu: 100m, memory: 128Mi}
        limits: {memory: 256Mi}
      env:
        - name: MEMORY_URL
          value: {{ include "memoryd.url" . }}
        {{- if not .Values.auth.trustNetwork }}
        - name: MEMORY_TOKEN
          valueFrom:
            secretKeyRef:
              name: {{ include "memoryd.tokenSecretName" . }}
              key: admin-token
        {{- end }}
  {{- with .Values.tls.secretName }}
        - name: NODE_EXTRA_CA_CERTS
          value: /run/memoryd/tls/ca.crt
      volumeMounts:
        - name: ca-certificate
          mountPath: /run/memoryd/tls
          readOnly: true
  volumes:
    - name: ca-certificate
      secret:
        secretName: {{ . }}
        items:
          - key: ca.crt
            path: ca.crt
  {{- end }}
