{{- include "memoryd.validateValues" . -}}
{{- $stateless := include "memoryd.isStateless" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "memoryd.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicaCount }}
  {{- end }}
  strategy:
    {{- if $stateless }}
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
    {{- else }}
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "memoryd.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "memoryd.selectorLabels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- /* Restarts the pods when a URL changes. Tokens and certificates are reloaded at run time, so they need no checksum. */}}
        checksum/urls: {{ include "memoryd.urlSecretData" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "memoryd.commonPodSpec" . | nindent 6 }}
      {{- /* The extra 10 seconds are for closing the store and the index. */}}
      terminationGracePeriodSeconds: {{ add .Values.shutdown.delaySeconds .Values.shutdown.drainSeconds 10 }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- toYaml .Values.topologySpreadConstraints | nindent 8 }}
      {{- else if $stateless }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "memoryd.selectorLabels" . | nindent 14 }}
      {{- end }}
      containers:
        - name: memoryd
          {{- include "memoryd.commonContainerSpec" . | nindent 10 }}
          args: [serve]
          env:
            {{- include "memoryd.env" . | trim | nindent 12 }}
          ports:
            - name: {{ include "memoryd.httpPortName" . }}
              containerPort: 8470
            - name: {{ include "memoryd.grpcPortName" . }}
              containerPort: 8471
          {{- /* Allows an hour, because startup runs or waits for migrations, and a restart would roll one back. */}}
          startupProbe:
            {{- include "memoryd.probe" (list . "liveness" "/healthz") | nindent 12 }}
            periodSeconds: 2
            failureThreshold: 1800
          livenessProbe:
            {{- include "memoryd.probe" (list . "liveness" "/healthz") | nindent 12 }}
            periodSeconds: 10
            failureThreshold: 6
          readinessProbe:
            {{- include "memoryd.probe" (list . "" "/readyz") | nindent 12 }}
            periodSeconds: 5
            failureThreshold: 3
          {{- with .Values.shutdown.delaySeconds }}
          lifecycle:
            preStop:
              exec:
                command: [sleep, {{ quote . }}]
          {{- end }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - name: data
              mountPath: /data
            - name: tmp
              mountPath: /tmp
            {{- /* Mounts directories, because Kubernetes does not update a file mounted with subPath. */}}
            {{- if not .Values.auth.trustNetwork }}
            - name: tokens
              mountPath: /run/memoryd/tokens
              readOnly: true
            {{- end }}
            {{- if .Values.tls.secretName }}
            - name: tls
              mountPath: /run/memoryd/tls
              readOnly: true
            {{- end }}
            {{- if .Values.database.caSecret }}
            - name: database-ca
              mountPath: /run/memoryd/database
              readOnly: true
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: data
          {{- if $stateless }}
          emptyDir: {}
          {{- else }}
          persistentVolumeClaim:
            claimName: {{ include "memoryd.claimName" . }}
          {{- end }}
        - name: tmp
          emptyDir: {}
        {{- if not .Values.auth.trustNetwork }}
        - name: tokens
          secret:
            secretName: {{ include "memoryd.tokenSecretName" . }}
            items:
              - key: tokens.json
                path: tokens.json
        {{- end }}
        {{- with .Values.tls.secretName }}
        - name: tls
          secret:
            secretName: {{ . }}
        {{- end }}
        {{- with .Values.database.caSecret }}
        - name: database-ca
          secret:
            secretName: {{ .name | quote }}
            items:
              - key: {{ .key | quote }}
                path: ca.crt
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
