{{- if include "knockon.pinning" . }}
{{- $service := printf "%s-webhook" (include "knockon.name" . | trunc 55 | trimSuffix "-") }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $service }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "knockon.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "knockon.selector" . | nindent 4 }}
  ports:
    - name: webhook
      port: 443
      targetPort: webhook
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: knockon-pinning-{{ .Release.Namespace }}
  labels:
    {{- include "knockon.labels" . | nindent 4 }}
  annotations:
    # Without this AKS edits the namespaceSelector, and the next "helm upgrade" fails with a conflict.
    admissions.enforcer/disabled: 'true'
webhooks:
  - name: pinning.knockon.dev
    # knockon fills in caBundle.
    clientConfig:
      service:
        name: {{ $service }}
        namespace: {{ .Release.Namespace | quote }}
    rules:
      - apiGroups: ['']
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
    namespaceSelector:
      {{- $expressions := list }}
      {{- if include "knockon.rollsBack" . }}
      {{- $expressions = append $expressions (dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" (list "kube-system" .Release.Namespace)) }}
      {{- else }}
      matchLabels:
        knockon.dev/pinning: enabled
      {{- end }}
      {{- with .Values.namespaces }}
      {{- $expressions = append $expressions (dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" .) }}
      {{- end }}
      {{- with $expressions }}
      matchExpressions:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    # Without knockon, a pod starts on the real sources.
    failurePolicy: Ignore
    timeoutSeconds: {{ (.Values.webhook).timeoutSeconds | default 3 | int }}
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
{{- end }}
