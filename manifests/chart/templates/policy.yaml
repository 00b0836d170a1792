apiVersion: v1
kind: ConfigMap
metadata:
  name: drainguard-policy
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "drainguard.labels" . | nindent 4 }}
data:
  {{- dict "policy.yaml" (include "drainguard.policy" .) | toYaml | nindent 2 }}
