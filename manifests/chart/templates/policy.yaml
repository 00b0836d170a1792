apiVersion: v1
kind: ConfigMap
metadata:
  name: drainguard-policy
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "drainguard.labels" . | nindent 4 }}
data:
  {{- /* Blank lines at the end would make a block scalar that also takes in those Helm puts between documents. */}}
  {{- dict "policy.yaml" (regexReplaceAll "\n+$" (include "drainguard.policy" .) "\n") | toYaml | nindent 2 }}
