apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "drainguard.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # A broken replica must not keep its node from being drained.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "drainguard.selector" . | nindent 6 }}
{{- if not .Values.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: drainguard
  labels:
    {{- include "drainguard.labels" . | nindent 4 }}
# The highest that a class outside the system's own may have.
value: 1000000000
description: No node can be drained while drainguard is not running.
{{- end }}
