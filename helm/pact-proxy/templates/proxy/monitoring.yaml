{{- $metadata := include "pact.metadata" (list . "proxy") }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- merge (fromYaml $metadata) (pick .Values.serviceMonitor "labels") | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "pact.selector" (list . "proxy") | nindent 6 }}
  endpoints:
    - port: http
      path: /pact/metrics
      interval: {{ .Values.serviceMonitor.interval }}
      authorization:
        credentials:
          name: {{ include "pact.secret" . | quote }}
          key: metrics-token
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- merge (fromYaml $metadata) (pick .Values.prometheusRule "labels") | toYaml | nindent 2 }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- merge (include "pact.metadata" (list . "dashboard") | fromYaml) (pick .Values.dashboard "labels") | toYaml | nindent 2 }}
data:
  pact-proxy.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}
