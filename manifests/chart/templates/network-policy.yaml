{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "drainguard.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "drainguard.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- range $port := list "webhook" "ops" }}
    - ports:
        - port: {{ get $.Values.ports $port }}
          protocol: TCP
      {{- with get $.Values.networkPolicy (printf "%sFrom" $port) }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
{{- end }}
