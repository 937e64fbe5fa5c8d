{{- /*
Copy this into a chart's templates. An upgrade then succeeds only once the release's workloads have its config.

  knockon:
    image: registry.example.com/knockon:0.1.0
    workloads: [deployment/web]
    timeout: 4m   # shorter than Helm's own --timeout
*/}}
{{- with .Values.knockon }}
{{- $name := printf "%s-knockon-wait" ($.Release.Name | trunc 50 | trimSuffix "-") }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
rules:
  # Only the sources' metadata is read, but Kubernetes has no narrower right.
  - apiGroups: ['', apps]
    resources: [configmaps, secrets, deployments, statefulsets, daemonsets]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace }} }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  annotations:
    helm.sh/hook: post-upgrade
    # One that has failed stays until the next upgrade, for its log.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  template:
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      securityContext: { runAsNonRoot: true, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: wait
          image: {{ required "set knockon.image" .image | quote }}
          args:
            - status
            - --wait
            - --timeout={{ .timeout | default "4m" }}
            - --namespace={{ $.Release.Namespace }}
            - --operator-namespace={{ .namespace | default "knockon" }}
            {{- range required "set knockon.workloads" .workloads }}
            - {{ quote . }}
            {{- end }}
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
{{- end }}
