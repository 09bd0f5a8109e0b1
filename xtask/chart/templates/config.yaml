apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "pinwatch.metadata" (list . dict) | nindent 2 }}
data:
  pinwatch.toml: {{ include "pinwatch.config" . | quote }}
