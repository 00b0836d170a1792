{{- if .Values.tls.certManager.enabled }}
{{- $dnsNames := list (printf "drainguard.%s.svc" .Release.Namespace) }}
{{- $addresses := list }}
{{- range .Values.tls.extraNames }}
{{- if regexMatch "^[0-9.]+$|:" . }}
{{- $addresses = append $addresses . }}
{{- else }}
{{- $dnsNames = append $dnsNames . }}
{{- end }}
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "drainguard.metadata" . | nindent 2 }}
spec:
  secretName: drainguard-serving
  dnsNames: {{ toJson $dnsNames }}
  {{- with $addresses }}
  ipAddresses: {{ toJson . }}
  {{- end }}
  duration: {{ .Values.tls.lifetime }}
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef:
    {{- .Values.tls.certManager.issuerRef | default (dict "kind" "Issuer" "name" "drainguard-ca") | toYaml | nindent 4 }}
{{- if not .Values.tls.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: drainguard-self-signed
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "drainguard.labels" . | nindent 4 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: drainguard-ca
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "drainguard.labels" . | nindent 4 }}
spec:
  isCA: true
  commonName: drainguard CA
  secretName: drainguard-ca
  duration: 87600h
  # With the same key, a renewed CA still verifies the certificates that replicas are serving.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: drainguard-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: drainguard-ca
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "drainguard.labels" . | nindent 4 }}
spec:
  ca:
    secretName: drainguard-ca
{{- end }}
{{- end }}
