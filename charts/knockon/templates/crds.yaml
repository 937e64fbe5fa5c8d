{{- /* Templates, since Helm never upgrades what is in crds/. Kept, since deleting a CRD deletes all its objects. */ -}}
{{- if .Values.installCRDs }}
{{- range .Values.controllers }}
{{- range ($.Files.Get (printf "generated/%s.yaml" .) | fromYaml).crds }}
{{- $_ := set .metadata "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false") }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
{{- end }}
