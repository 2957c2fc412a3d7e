{{- if .Values.prometheusRule.enabled -}}
{{- /* The Prometheus Operator names a job after its Service. */ -}}
{{- $release := printf "job=%q, namespace=%q" (include "memoryd.fullname" .) .Release.Namespace -}}
{{- $group := (.Files.Get "monitoring/rules.yaml" | replace "job=\"memoryd\"" $release | fromYaml).groups | first -}}
{{- $enabledRules := list -}}
{{- $unknown := .Values.prometheusRule.without -}}
{{- range $group.rules -}}
  {{- if not (has .alert $.Values.prometheusRule.without) }}{{ $enabledRules = append $enabledRules . }}{{ end -}}
  {{- $unknown = without $unknown .alert -}}
{{- end -}}
{{- with $unknown }}{{ fail (printf "prometheusRule.without: there is no alert named %s" (first .)) }}{{ end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "memoryd.metadata" . | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    {{- set $group "rules" $enabledRules | list | toYaml | nindent 4 }}
{{- end }}
