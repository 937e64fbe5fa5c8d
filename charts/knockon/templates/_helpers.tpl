{{- /*
"helm upgrade --reuse-values" leaves out the defaults of every value that is newer than the installed release.
So the templates read such values as (.Values.a).b, and treat an absent one as its default.
*/}}

{{- define "knockon.name" -}}
{{- $fromRelease := ternary .Release.Name (printf "%s-knockon" .Release.Name) (contains "knockon" .Release.Name) -}}
{{- .Values.fullnameOverride | default $fromRelease | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "knockon.selector" -}}
app.kubernetes.io/name: knockon
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "knockon.standardLabels" -}}
{{ include "knockon.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "knockon.labels" -}}
{{ include "knockon.standardLabels" . }}
{{- with .Values.commonLabels }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "knockon.metadata" -}}
name: {{ include "knockon.name" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "knockon.labels" . | nindent 2 }}
{{- end }}

{{- /* "rollback", or nothing. */}}
{{- define "knockon.rollsBack" -}}
{{- if eq (.Values.onFailure | default "hold") "rollback" }}rollback{{ end -}}
{{- end }}

{{- /* The value of --pinning, or nothing. */}}
{{- define "knockon.pinning" -}}
{{- if or (.Values.pinning).enabled (include "knockon.rollsBack" .) }}configmaps{{ if (.Values.pinning).secrets }},secrets{{ end }}{{ end -}}
{{- end }}

{{- define "knockon.webhookPort" -}}
{{- (.Values.webhook).port | default 10250 | int -}}
{{- end }}

{{- /* A pod that starts while no replica answers the webhook is not pinned, so rollback by default takes two. */}}
{{- define "knockon.replicas" -}}
{{- if and (include "knockon.rollsBack" .) (eq (int .Values.replicas) 1) }}2{{ else }}{{ int .Values.replicas }}{{ end -}}
{{- end }}

{{- /* Given .Values.rbac or .Values.serviceAccount: "true", or nothing if its "create" is false. */}}
{{- define "knockon.creates" -}}
{{- if dig "create" true (. | default dict) }}true{{ end -}}
{{- end }}

{{- define "knockon.serviceAccountName" -}}
{{- (.Values.serviceAccount).name | default (include "knockon.name" .) -}}
{{- end }}

{{- define "knockon.image" -}}
{{- $image := .Values.image.repository }}
{{- /* As for a container runtime, the first part of a name is a registry if it has a dot or a port, or is localhost. */}}
{{- if and (.Values.global).imageRegistry (not (regexMatch "^(localhost|[^/]*[.:][^/]*)/" $image)) }}
{{- $image = printf "%s/%s" (trimSuffix "/" .Values.global.imageRegistry) $image }}
{{- end }}
{{- $tag := .Values.image.tag | default .Chart.AppVersion }}
{{- /* A number from a values file is a float, which would be printed as 2.0250101e+07. */}}
{{- if kindIs "float64" $tag }}{{ $tag = int64 $tag }}{{ end }}
{{- /* The fleet controller needs the image that has Helm. With --reuse-values the suffix can be absent. */}}
{{- if has "fleet" .Values.controllers }}
{{- $suffix := dig "helmSuffix" "-helm" .Values.image }}
{{- $parts := splitn "@" 2 (toString $tag) }}
{{- $tag = printf "%s%s%s" (trimSuffix $suffix $parts._0) $suffix (trimPrefix $parts._0 (toString $tag)) }}
{{- end }}
{{- printf "%s:%v" $image $tag }}{{ with .Values.image.digest }}@{{ . }}{{ end -}}
{{- end }}

{{- /* These two hold their defaults here, so that no upgrade with --reuse-values can drop them. */}}
{{- define "knockon.podSecurityContext" -}}
{{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- mergeOverwrite $restricted (.Values.podSecurityContext | default dict) | toYaml -}}
{{- end }}

{{- define "knockon.securityContext" -}}
{{- $restricted := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
{{- mergeOverwrite $restricted (.Values.securityContext | default dict) | toYaml -}}
{{- end }}
