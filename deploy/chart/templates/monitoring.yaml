{{- if .Values.monitoring.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: winddown
  namespace: {{ quote .Release.Namespace }}
  labels: {{- toYaml .Values.monitoring.labels | nindent 4 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: winddown}
  podMetricsEndpoints:
    - port: http
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: winddown
  namespace: {{ quote .Release.Namespace }}
  labels: {{- toYaml .Values.monitoring.labels | nindent 4 }}
spec: {{- .Files.Get "alerts.yaml" | trim | nindent 2 }}
{{- end }}
