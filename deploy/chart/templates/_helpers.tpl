{{/* Objects have fixed names, since a node has room for one agent. */}}

{{/* Is empty if there is no controller. */}}
{{- define "winddown.hasController" -}}
{{- $wish := toString .Values.controller.enabled -}}
{{- if or (eq $wish "true") (and (eq $wish "auto") (eq .Values.mode "enforce")) }}yes{{ end -}}
{{- end -}}

{{- define "winddown.image" -}}
{{- with .Values.image -}}
{{- $version := ternary (print ":" (.tag | default $.Chart.AppVersion)) (print "@" .digest) (empty .digest) -}}
image: {{ print .repository $version | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- end -}}
{{- end -}}

{{/* Takes the root, and the values of the agent or the controller. */}}
{{- define "winddown.placement" -}}
{{- $root := index . 0 }}{{ $own := index . 1 -}}
priorityClassName: {{ $own.priorityClassName | quote }}
nodeSelector: {{- toYaml $own.nodeSelector | nindent 2 }}
tolerations: {{- toYaml $own.tolerations | nindent 2 }}
enableServiceLinks: false
{{- with $root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end -}}

{{- define "winddown.probes" -}}
livenessProbe:
  httpGet: {path: /livez, port: http}
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /readyz, port: http}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end -}}

{{- define "winddown.socket" -}}
{{- $presets := dict "containerd" "/run/containerd/containerd.sock" "k3s" "/run/k3s/containerd/containerd.sock" "k0s" "/run/k0s/containerd.sock" "microk8s" "/var/snap/microk8s/common/run/containerd.sock" "crio" "/run/crio/crio.sock" -}}
{{ .Values.runtime.socket | default (get $presets .Values.runtime.preset) }}
{{- end -}}

{{- define "winddown.config" -}}
{{- $fixed := dict "mode" .Values.mode "listen" (printf ":%d" (int .Values.agent.port)) "stateDir" "/var/lib/winddown" "runDir" "/run/winddown" -}}
{{- $_ := set $fixed "runtimeEndpoint" (print "unix:///run/cri/" (include "winddown.socket" . | base)) -}}
{{ mergeOverwrite (deepCopy .Values.agent.settings) $fixed | toYaml }}
{{- end -}}
