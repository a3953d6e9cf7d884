{{- if include "winddown.hasController" . -}}
apiVersion: apps/v1
kind: Deployment
metadata: {name: winddown-controller, namespace: {{ quote .Release.Namespace }}}
spec:
  replicas: {{ .Values.controller.replicas }}
  selector:
    matchLabels: {app: winddown-controller}
  template:
    metadata:
      labels: {app: winddown-controller, app.kubernetes.io/name: winddown, app.kubernetes.io/component: controller}
      {{- with .Values.controller.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: winddown-controller
      {{- include "winddown.placement" (list . .Values.controller) | nindent 6 }}
      # It tolerates a node that is shutting down, but moves to another if it can.
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference: {matchExpressions: [{key: winddown.dev/turn, operator: DoesNotExist}]}
      # Its work begins when a node is gone, so that node must not have every replica.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app: winddown-controller}}
      containers:
        - name: controller
          {{- include "winddown.image" . | nindent 10 }}
          args:
            - controller
            - --listen=:9776
            {{- if .Values.guard.enabled }}
            - --guard-listen=:9443
            {{- end }}
            {{- range .Values.controller.args }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          ports:
            - {name: http, containerPort: 9776}
          {{- include "winddown.probes" . | nindent 10 }}
          resources: {{- toYaml .Values.controller.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            runAsNonRoot: true
            capabilities: {drop: [ALL]}
{{- end }}
