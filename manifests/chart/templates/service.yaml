apiVersion: v1
kind: Service
metadata:
  {{- include "drainguard.metadata" . | nindent 2 }}
spec:
  {{- with .Values.service.ipFamilyPolicy }}
  ipFamilyPolicy: {{ . }}
  {{- end }}
  selector:
    {{- include "drainguard.selector" . | nindent 4 }}
  ports:
    - name: webhook
      port: {{ .Values.service.port }}
      targetPort: webhook
    - name: ops
      port: {{ .Values.ports.ops }}
      targetPort: ops
