{{- if (.Values.networkPolicy).enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "knockon.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "knockon.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    # Metrics. The kubelet's probes use this port too, but no policy blocks a pod's own node.
    - ports:
        - { protocol: TCP, port: 8080 }
      {{- with .Values.networkPolicy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- if include "knockon.pinning" . }}
    # The webhook for pinning, which the API server calls.
    - ports:
        - { protocol: TCP, port: {{ include "knockon.webhookPort" . }} }
      {{- with .Values.networkPolicy.webhookFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
  egress:
    {{- /* The chart cannot know the addresses of the API server and the receivers, so by default it allows all. */}}
    {{- .Values.networkPolicy.egress | default (list dict) | toYaml | nindent 4 }}
{{- end }}
