{{- /* What the schema cannot say, refused at install time rather than by a crashing pod. */ -}}
{{- if not .Values.image.repository }}
{{- fail "set image.repository: no image is published yet, and the README says how to build and push one" }}
{{- end }}
{{- if and .Values.namespaces (without .Values.controllers "workloads" "oauth2-proxy") }}
{{- fail "namespaces works only with the workloads and oauth2-proxy controllers; the others work across the cluster" }}
{{- end }}
{{- if and .Values.namespaces .Values.namespaceSelector }}
{{- fail "set namespaces or namespaceSelector, not both: the selector needs a ClusterRole" }}
{{- end }}
{{- if and (has "providers" .Values.controllers) (not .Values.providerNamespaces) }}
{{- fail "the providers controller needs providerNamespaces" }}
{{- end }}
{{- if and (has "proxy-groups" .Values.controllers) (eq .Values.proxyNamespace .Release.Namespace) }}
{{- fail "proxyNamespace must not be knockon's own namespace" }}
{{- end }}
{{- if and .Values.dryRun (gt (int .Values.replicas) 1) }}
{{- fail "a dry run has no leader election, so set replicas to 1" }}
{{- end }}
{{- if and (include "knockon.pinning" .) (or .Values.dryRun (not (has "workloads" .Values.controllers))) }}
{{- fail "pinning needs the workloads controller, and cannot be part of a dry run; the same goes for onFailure=rollback" }}
{{- end }}
{{- if eq (include "knockon.webhookPort" .) "8080" }}
{{- fail "port 8080 serves metrics and health; choose another webhook.port" }}
{{- end }}
{{- range .Values.extraArgs }}
{{- if hasPrefix "--webhook-listen" (toString .) }}{{ fail "take --webhook-listen out of extraArgs, and set webhook.port, which the Service follows" }}{{ end }}
{{- end }}
{{- if and (.Values.pinning).secrets (not (include "knockon.pinning" .)) }}
{{- fail "pinning.secrets does nothing without pinning.enabled=true" }}
{{- end }}
{{- if and (or .Values.workloadKinds .Values.enableCSIIntegration) (not (has "workloads" .Values.controllers)) }}
{{- fail "workloadKinds and enableCSIIntegration need the workloads controller" }}
{{- end }}
{{- if and (or (.Values.prometheus).tokenSecret (.Values.prometheus).caSecret) (not .Values.prometheus.url) }}
{{- fail "prometheus.tokenSecret and prometheus.caSecret do nothing without prometheus.url" }}
{{- end }}
{{- $receivers := list }}
{{- range .Values.receivers }}
{{- if has .name $receivers }}{{ fail (printf "two receivers are named %s; rename one" .name) }}{{ end }}
{{- $receivers = append $receivers .name }}
{{- end }}
{{- if and .Values.image.digest (contains "@" (printf "%s%v" .Values.image.repository .Values.image.tag)) }}
{{- fail "image.digest is set, so take the digest out of image.repository and image.tag" }}
{{- end }}
{{- if not (include "knockon.creates" .Values.serviceAccount) }}
{{- if not .Values.serviceAccount.name }}
{{- fail "with serviceAccount.create=false, set serviceAccount.name to the ServiceAccount that you made" }}
{{- end }}
{{- if .Values.serviceAccount.annotations }}
{{- fail "serviceAccount.annotations does nothing with serviceAccount.create=false; annotate your own ServiceAccount" }}
{{- end }}
{{- end }}
{{- range $label, $_ := include "knockon.standardLabels" . | fromYaml }}
{{- if hasKey ($.Values.commonLabels | default dict) $label }}
{{- fail (printf "the chart sets the label %s itself; take it out of commonLabels" $label) }}
{{- end }}
{{- end }}
