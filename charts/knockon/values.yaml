image:
  # Required, since no image is published yet. See docs/install.md.
  repository: ''
  # If it is empty, the chart's appVersion is used.
  tag: ''
  # Added to the tag when the fleet controller is on, to get the image that has Helm. Empty: the plain image, and no charts.
  helmSuffix: -helm
  # Such as sha256:…. If it is set, it decides which image runs, whatever the tag says.
  digest: ''
  # As in a container.
  pullPolicy: IfNotPresent
# As in a pod.
imagePullSecrets: []
global:
  # Goes in front of an image.repository that names no registry.
  imageRegistry: ''

# Names the Deployment, Services, ServiceAccount and roles. Default: the release's name, with -knockon if it lacks that.
fullnameOverride: ''
# For every object of the chart, and the pods. They are never part of a selector.
commonLabels: {}

# The controllers to run. Only these get CRDs and RBAC rules.
controllers: [workloads]
# Watch only these namespaces, with Roles and no ClusterRole. This suits the workloads and oauth2-proxy controllers.
# If it is empty, the whole cluster is watched.
namespaces: []
# More than one adds standbys, spread over nodes, and a PodDisruptionBudget.
replicas: 1
# Turn this off if you apply "knockon crds" yourself. Uninstalling never removes a CRD.
installCRDs: true

# How long sources must stay unchanged before a delivery.
quietPeriod: 2s
# Write nothing, and log what would be delivered.
dryRun: false
# The tools whose annotations knockon obeys beside its own. Use [] to run beside those tools.
compat: [reloader, wave]
# How many of knockon's rollouts may be unfinished at once. 0 sets no cap.
maxConcurrentRollouts: 0
# How long pods must stay ready before a delivery is finished, unless a workload says otherwise.
soak: 0s
# With false, a shared ConfigMap goes to all its dependents at once. See docs/stages.md.
stages: true
# With rollback, every workload that has opted in is pinned, and rolled back when a change fails, unless it says
# otherwise. That turns pinning on for all namespaces but kube-system and knockon's own, and runs at least two replicas.
onFailure: hold
prometheus:
  # The Prometheus that knockon.dev/fail-on-alerts asks, such as http://prometheus.monitoring:9090. See docs/checks.md.
  url: ''
  # A Secret in knockon's namespace with a bearer token for it, under the key token.
  tokenSecret: ''
  # A Secret there with the CA of its certificate, under the key ca.crt.
  caSecret: ''
pinning:
  # Adds a webhook on pod creation, and the right to write ConfigMaps. See docs/rollback.md.
  enabled: false
  # Also adds the right to write Secrets.
  secrets: false
webhook:
  # Where knockon's pods serve the webhook for pinning. A private GKE control plane can reach only 443 and 10250.
  port: 10250
  # How long a new pod waits for it, from 1 to 30. After that the pod starts unpinned.
  timeoutSeconds: 3
# Lets a workload name a source in another namespace.
allowCrossNamespace: false
# Grants exec in pods, which on-change: signal:… needs. With that right, knockon can do whatever those pods can.
allowSignals: false
# Kinds that knockon neither watches nor gets rights on.
ignoredWorkloadTypes: []
# More kinds, with the rights on them: any of deploymentconfigs, kruise, knative-services, leaderworkersets,
# cnpg-clusters, or descriptions of your own. See docs/kinds.md.
workloadKinds: []
# Follows the rotations of the Secrets Store CSI driver. See docs/csi.md.
enableCSIIntegration: false
# A kind of source that knockon neither watches nor gets rights on. It still reads its own key and pause, by name.
resourcesToIgnore: []
# Look after only the namespaces with these labels, such as team=payments.
namespaceSelector: ''

# The chart makes this namespace for the proxy-groups controller, and leaves it when it is uninstalled.
proxyNamespace: knockon-proxies
# Required with the providers controller. Whoever can write in these namespaces can install anything.
providerNamespaces: []

# Who may get knockon's Lease, which "knockon status" needs in place of the key. Use [] to grant it to nobody.
# See docs/app-teams.md.
leaseReaders:
  - { kind: Group, name: 'system:authenticated' }
# Who is told how changes have ended. Their URLs go in the Secret knockon-receivers. Any receiver adds the right to
# get Namespaces. See docs/notifications.md.
receivers: []

serviceAccount:
  # Turn this off to use a ServiceAccount that exists.
  create: true
  # Required if create is false. Default: the Deployment's name.
  name: ''
  # Annotations for the ServiceAccount.
  annotations: {}
rbac:
  # Turn this off if someone else applies the roles and bindings. See docs/install.md.
  create: true
# Merged over runAsNonRoot: true and seccompProfile: { type: RuntimeDefault }.
podSecurityContext: {}
# Merged over allowPrivilegeEscalation: false, readOnlyRootFilesystem: true and capabilities: { drop: [ALL] }.
securityContext: {}
networkPolicy:
  # Closes every port of knockon's pods but metrics and, with pinning, the webhook.
  enabled: false
  # The peers that may scrape metrics. Empty: any.
  metricsFrom: []
  # The peers that may call the webhook, which must include the API server. Empty: any.
  webhookFrom: []
  # Egress rules, which must allow the API server. Empty: knockon may connect anywhere.
  egress: []

# The least severe level that is logged.
logLevel: info
# The format of the log.
logFormat: json
# More flags for "knockon run", such as --auto-reload-all.
extraArgs: []
# As in a container.
env: []
# As in a container.
envFrom: []
# More volumes for knockon's pods.
extraVolumes: []
# More mounts for its container.
extraVolumeMounts: []

# As in a container.
resources:
  requests: { cpu: 20m, memory: 128Mi }
  limits: { memory: 512Mi }
# Annotations for knockon's pods.
podAnnotations: {}
# Labels for knockon's pods.
podLabels: {}
# As in a pod.
nodeSelector: {}
# As in a pod.
tolerations: []
# As in a pod.
affinity: {}
# One without a labelSelector selects knockon's pods. Empty: several replicas prefer different nodes.
topologySpreadConstraints: []
# As in a pod.
priorityClassName: ''

serviceMonitor:
  # Adds a ServiceMonitor, which needs the Prometheus operator. See docs/monitoring.md.
  enabled: false
  # Such as 30s. Default: Prometheus's own.
  interval: ''
  # Labels for the ServiceMonitor. kube-prometheus-stack needs the label release, with the name of its Helm release.
  labels: {}
prometheusRule:
  # Adds the alerts as a PrometheusRule, which needs the Prometheus operator.
  enabled: false
  # Labels for the PrometheusRule. kube-prometheus-stack needs the label release here too.
  labels: {}
grafanaDashboard:
  # Adds a ConfigMap for Grafana's dashboard sidecar.
  enabled: false
  # Labels for that ConfigMap. It always has the label grafana_dashboard, which is "1" unless you set it.
  labels: {}
  # Annotations for that ConfigMap.
  annotations: {}
