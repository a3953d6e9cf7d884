{{- if .Values.agent.enabled }}
{{- $enforce := eq .Values.mode "enforce" -}}
apiVersion: v1
kind: ConfigMap
metadata: {name: winddown, namespace: {{ quote .Release.Namespace }}}
data:
  config.yaml: | {{- include "winddown.config" . | nindent 4 }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: winddown, namespace: {{ quote .Release.Namespace }}}
spec:
  selector:
    matchLabels: {app: winddown}
  updateStrategy:
    rollingUpdate: {maxUnavailable: {{ .Values.agent.maxUnavailable }}}
  template:
    metadata:
      labels: {app: winddown, app.kubernetes.io/name: winddown, app.kubernetes.io/component: agent}
      annotations:
        winddown.dev/config-checksum: {{ include "winddown.config" . | sha256sum | quote }}
        {{- range $key, $value := .Values.agent.podAnnotations }}
        {{ quote $key }}: {{ quote $value }}
        {{- end }}
    spec:
      serviceAccountName: winddown
      {{- include "winddown.placement" (list . .Values.agent) | nindent 6 }}
      # The API server's name must resolve while the cluster's DNS is stopping.
      dnsPolicy: Default
      hostNetwork: {{ or $enforce .Values.agent.hostNetwork }}
      hostPID: {{ $enforce }}
      containers:
        - name: agent
          {{- include "winddown.image" . | nindent 10 }}
          args: [agent]
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: WINDDOWN_POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
          ports:
            - {name: http, containerPort: {{ .Values.agent.port }}}
          {{- include "winddown.probes" . | nindent 10 }}
          resources: {{- toYaml .Values.agent.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            # The runtime's socket is open to this group.
            runAsGroup: 0
            {{- if $enforce }}
            runAsUser: 0
            # KILL pauses the kubelet, and the next two read its files. SYS_CHROOT runs its
            # credential plugin, as on EKS and GKE.
            capabilities: {drop: [ALL], add: [KILL, SYS_PTRACE, DAC_READ_SEARCH, SYS_CHROOT]}
            # The default profiles forbid D-Bus, and signals to the host's processes.
            appArmorProfile: {type: Unconfined}
            {{- else }}
            runAsUser: 65532
            runAsNonRoot: true
            capabilities: {drop: [ALL]}
            {{- end }}
            seLinuxOptions: {type: spc_t}
          volumeMounts:
            - {name: config, mountPath: /etc/winddown, readOnly: true}
            - {name: cri, mountPath: /run/cri, readOnly: true, mountPropagation: HostToContainer}
            - {name: state, mountPath: /var/lib/winddown}
            - {name: run, mountPath: /run/winddown}
            {{- if $enforce }}
            - {name: dbus, mountPath: /run/dbus, readOnly: true}
            - {name: logind, mountPath: /run/systemd/logind.conf.d}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: winddown}}
        # The directory, since a runtime that restarts makes a new socket.
        - {name: cri, hostPath: {path: {{ include "winddown.socket" . | dir | quote }}, type: Directory}}
        {{- if $enforce }}
        - {name: state, hostPath: {path: /var/lib/winddown, type: DirectoryOrCreate}}
        - {name: run, hostPath: {path: /run/winddown, type: DirectoryOrCreate}}
        - {name: dbus, hostPath: {path: /run/dbus, type: Directory}}
        - {name: logind, hostPath: {path: /run/systemd/logind.conf.d, type: DirectoryOrCreate}}
        {{- else }}
        - {name: state, emptyDir: {}}
        - {name: run, emptyDir: {medium: Memory}}
        {{- end }}
{{- end }}
