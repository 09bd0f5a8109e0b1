{{- define "pinwatch.selector" -}}
app.kubernetes.io/name: pinwatch
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{/* Takes the root context and further labels. */}}
{{- define "pinwatch.metadata" -}}
{{- $root := first . -}}
name: {{ $root.Release.Name }}
namespace: {{ $root.Release.Namespace }}
labels:
  {{- include "pinwatch.selector" $root | nindent 2 }}
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
  {{- with last . }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/* A JSON string, number, boolean or list of them is TOML too. */}}
{{- define "pinwatch.config" -}}
{{- range $key, $value := .Values.config }}
{{ $key }} = {{ toJson $value }}
{{- end }}
{{- end }}
