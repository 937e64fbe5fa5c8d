# What each name under knockon.dev/ means. "npm run generate" makes docs/reference/annotations.md from this.
workload:
  on-change: Opts the workload in. It is `restart`, a [hot reload mode](../hot-reload.md), or `never` to opt out.
  also: Sources that the app reads by other means, such as `secret/a, configmap/b`. Every key of them counts.
  ignore: Sources or keys that never count, such as `secret/a, configmap/b:key`.
  quiet-period: How long its sources must stay unchanged [before a delivery](../pacing.md#the-quiet-period), such as `30s`.
  window: '[When it may restart](../pacing.md#windows), such as `0 2 * * SAT 3h Europe/Berlin`.'
  after: Workloads that must [get a change first](../pacing.md#order), such as `deployment/db, statefulset/cache`.
  soak: How long its pods must [stay ready](../rollback.md#soak) before a delivery is finished, such as `2m`.
  pin: What each revision gets [its own copy](../rollback.md) of. It is `configmaps`, `secrets`, `configmaps,secrets` or `none`.
  on-failure: What follows a failed delivery. It is `hold` (the default) or [`rollback`](../rollback.md#what-a-rollback-does).
  check: A command that must succeed on a change [before any pod gets it](../checks.md#a-check), such as `nginx -t`.
  check-container: The container whose image, env and mounts the check gets. The default is the one that `kubectl exec` picks.
  fail-on-alerts: The [alerts that fail a delivery](../checks.md#alerts), such as `HighErrorRate, SlowCheckout`.
  receiver: Who gets its [notifications](../notifications.md), such as `shop,audit`, or `none`. A Namespace can have this too.
  reload-ca: The CA that verifies the pod in an HTTPS [reload](../hot-reload.md#https-and-logins), such as `secret/web-tls:ca.crt`.
  reload-server-name: A DNS name in the pod's certificate, such as `web.shop.svc`.
  reload-skip-verify: "`true` makes an HTTPS reload without verifying the pod's certificate."
  reload-token: The bearer token for a reload, such as `secret/admin:token`.
  reload-user: The user name for a reload with basic authentication.
  reload-password: That user's password, such as `secret/admin:password`.

elsewhere:
  ignore-keys:
    - Annotation on a ConfigMap or Secret
    - Keys that never count for any dependent, or `*` for all of them.
  urgent:
    - Annotation on a ConfigMap or Secret
    - '`true` lets its changes ignore [windows](../pacing.md#windows), [stages](../stages.md) and [the cap](../pacing.md#the-cap).'
  stages:
    - Annotation on a ConfigMap or Secret
    - '`true` or `false`: whether its changes go [in stages](../stages.md). The default is `true` for a ConfigMap.'
  resume:
    - Annotation on a ConfigMap or Secret
    - A time. What was written until then [goes on to other workloads](../controls.md#with-kubectl), although one has failed on it.
  deliver:
    - Annotation on a workload or a FleetRegistration
    - A version and a time of expiry, as [`knockon deliver`](../controls.md#with-kubectl) sets it. On [a registration](../controllers/fleet.md#rolling-back-and-trying-again), any new value.
  rollback:
    - Annotation on a workload or a FleetRegistration
    - The same, for `knockon rollback`. On a registration, the `status.revision` to take back.
  pinning:
    - Label on a Namespace
    - '`enabled` lets the workloads there use [pinning](../rollback.md#turn-it-on).'
  export:
    - Label on a Secret
    - '`true` lets a [fleet](../controllers/fleet.md) send it to other clusters.'
  prune:
    - Annotation on an object in a bundle
    - '`disabled` has a fleet or a provider [release it, and never delete it](../controllers/fleet.md#removal).'
  abandon:
    - Annotation on a FleetCluster or FleetInstallation
    - '`true` lets it be [deleted without cleaning up](../controllers/fleet.md#removal).'
  ca-cert:
    - Label on a Secret
    - '`true` makes a [gateway](../controllers/gateways.md#what-is-served) trust this CA.'

written:
  record: [Annotation on a workload, What knockon last delivered to it.]
  state:
    [Annotation on a workload, '[Its state and reason](../gitops.md#the-state-annotation), while it is not Current.']
  fingerprint: [Annotation on a pod template, knockon changes this to start a rollout.]
  pinned: [Annotation on a pod, '`configmap/SOURCE=COPY`, for each source that the pod reads from a copy.']
  copy-for: [Label on a pinned copy, The uid of the workload that the copy is for.]
  copy-of: [Annotation on a pinned copy, The name of its source.]
  contested-by: [Annotation on a workload, The namespace of a second installation that watches it.]
  rerun-of: [Annotation on a Job, The Job that it is a copy of.]
  controller: [Label on an object that knockon made, The controller that made it.]
  bundle: [Annotation on an installed object, The provider or fleet registration that it belongs to.]
  proxy-group: [Label on a proxy group's objects, The group's name.]

# Bookkeeping and finalizers, which the manual leaves out.
internal:
  - allowed
  - applied
  - arguments
  - checkpoint
  - cluster-hash
  - kept-for
  - progress
  - registration-hash
  - auth-key
  - logouts
  - tags
  - changed
  - fleet
  - keys
  - overrules-record
  - provider
  - resumed
  - reconfigured
  - reloaded
  - revision
  - tailnet-devices
  - template
  - unconfirmed
  - undrained-template
  - updated-at
  - workload
