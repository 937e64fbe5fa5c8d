apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "knockon.metadata" . | nindent 2 }}
spec:
  replicas: {{ include "knockon.replicas" . }}
  selector:
    matchLabels:
      {{- include "knockon.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "knockon.standardLabels" . | fromYaml) (.Values.podLabels | default dict) (.Values.commonLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "knockon.serviceAccountName" . | quote }}
      {{- if not (include "knockon.creates" .Values.serviceAccount) }}
      # knockon needs its token, even if the ServiceAccount mounts none by default.
      automountServiceAccountToken: true
      {{- end }}
      enableServiceLinks: false
      securityContext:
        {{- include "knockon.podSecurityContext" . | nindent 8 }}
      containers:
        - name: knockon
          image: {{ include "knockon.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --listen=:8080
            - --controllers={{ join "," .Values.controllers }}
            - --quiet-period={{ .Values.quietPeriod }}
            - --compat={{ join "," .Values.compat | default "none" }}
            - --log-level={{ .Values.logLevel }}
            - --log-format={{ .Values.logFormat }}
            {{- range $flag, $value := dict
              "namespaces" (join "," .Values.namespaces)
              "soak" .Values.soak
              "pinning" (include "knockon.pinning" .)
              "webhook-listen" (and (include "knockon.pinning" .) (printf ":%s" (include "knockon.webhookPort" .)))
              "on-failure" (include "knockon.rollsBack" .)
              "prometheus-url" (.Values.prometheus).url
              "prometheus-token-file" (and (.Values.prometheus).tokenSecret "/etc/knockon/prometheus-token/token")
              "prometheus-ca-file" (and (.Values.prometheus).caSecret "/etc/knockon/prometheus-ca/ca.crt")
              "namespace-selector" .Values.namespaceSelector
              "max-concurrent-rollouts" .Values.maxConcurrentRollouts
              "ignored-workload-types" (join "," .Values.ignoredWorkloadTypes)
              "resources-to-ignore" (join "," .Values.resourcesToIgnore)
              "provider-namespaces" (join "," .Values.providerNamespaces)
              "proxy-namespace" (ternary .Values.proxyNamespace "" (has "proxy-groups" .Values.controllers))
            }}
            {{- if $value }}
            - {{ printf "--%s=%v" $flag $value | quote }}
            {{- end }}
            {{- end }}
            {{- range .Values.workloadKinds }}
            - {{ printf "--workload-kinds=%s" (ternary . (toJson .) (kindIs "string" .)) | quote }}
            {{- end }}
            {{- if eq (toString .Values.stages) "false" }}
            - --stages=false
            {{- end }}
            {{- if .Values.enableCSIIntegration }}
            - --enable-csi-integration
            {{- end }}
            {{- if .Values.dryRun }}
            - --dry-run
            {{- end }}
            {{- if .Values.allowCrossNamespace }}
            - --allow-cross-namespace
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- $env := .Values.env | default list }}
          {{- with .Values.receivers }}
          {{- $env = append $env (dict "name" "KNOCKON_RECEIVERS" "value" (toJson .)) }}
          {{- end }}
          {{- $mounts := .Values.extraVolumeMounts | default list }}
          {{- $volumes := .Values.extraVolumes | default list }}
          {{- /* Helm reads a chart from a file, and the root file system is read-only. */}}
          {{- if has "fleet" .Values.controllers }}
          {{- $env = prepend $env (dict "name" "TMPDIR" "value" "/run/knockon-charts") }}
          {{- $mounts = append $mounts (dict "name" "knockon-charts" "mountPath" "/run/knockon-charts") }}
          {{- $volumes = append $volumes (dict "name" "knockon-charts" "emptyDir" (dict "sizeLimit" "64Mi")) }}
          {{- end }}
          {{- range $field, $value := set (pick .Values "envFrom" "resources") "env" $env }}
          {{- if $value }}
          {{ $field }}:
            {{- toYaml $value | nindent 12 }}
          {{- end }}
          {{- end }}
          ports:
            - name: http
              containerPort: 8080
            {{- if include "knockon.pinning" . }}
            - name: webhook
              containerPort: {{ include "knockon.webhookPort" . }}
            {{- end }}
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 3
            timeoutSeconds: 3
          securityContext:
            {{- include "knockon.securityContext" . | nindent 12 }}
          {{- range $name, $secret := dict "prometheus-token" (.Values.prometheus).tokenSecret "prometheus-ca" (.Values.prometheus).caSecret }}
          {{- if $secret }}
          {{- /* Optional, so that a missing Secret holds soaks and does not stop knockon. */}}
          {{- $mounts = append $mounts (dict "name" $name "mountPath" (printf "/etc/knockon/%s" $name) "readOnly" true) }}
          {{- $volumes = append $volumes (dict "name" $name "secret" (dict "secretName" $secret "optional" true)) }}
          {{- end }}
          {{- end }}
          {{- with $mounts }}
          volumeMounts:
            {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with $volumes }}
      volumes:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- $constraints := .Values.topologySpreadConstraints }}
      {{- if and (not $constraints) (gt (int (include "knockon.replicas" .)) 1) }}
      {{- $constraints = list (dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway") }}
      {{- end }}
      {{- with $constraints }}
      topologySpreadConstraints:
        {{- $ownPods := dict "matchLabels" (include "knockon.selector" $ | fromYaml) }}
        {{- range . }}
        - {{ set (deepCopy .) "labelSelector" (.labelSelector | default $ownPods) | toYaml | nindent 10 | trim }}
        {{- end }}
      {{- end }}
      {{- range $field, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- if $value }}
      {{ $field }}:
        {{- toYaml $value | nindent 8 }}
      {{- end }}
      {{- end }}
{{- if gt (int (include "knockon.replicas" .)) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "knockon.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "knockon.selector" . | nindent 6 }}
{{- end }}
