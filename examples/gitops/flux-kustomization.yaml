# A custom health check replaces the built-in one, so these judge the rollout too. They have no "failed" expression: a
# failure stays in progress, so that the sync which brings the fix gets through.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: shop
  namespace: flux-system
spec:
  interval: 10m
  path: ./shop
  prune: true
  sourceRef: { kind: GitRepository, name: flux-system }
  wait: true
  timeout: 5m
  healthCheckExprs:
    - apiVersion: apps/v1
      kind: Deployment
      current: >-
        (!has(metadata.annotations) || !('knockon.dev/state' in metadata.annotations) ||
        metadata.annotations['knockon.dev/state'].matches('^Waiting/|/(Notify|RolloutPaused|OnDelete|Partitioned|ChangedBeforeAdoption)$'))
        && has(status.observedGeneration) && status.observedGeneration >= metadata.generation
        && (has(status.replicas) ? status.replicas : 0) == spec.replicas
        && (has(status.updatedReplicas) ? status.updatedReplicas : 0) == spec.replicas
        && (has(status.availableReplicas) ? status.availableReplicas : 0) == spec.replicas
    - apiVersion: apps/v1
      kind: StatefulSet
      current: >-
        (!has(metadata.annotations) || !('knockon.dev/state' in metadata.annotations) ||
        metadata.annotations['knockon.dev/state'].matches('^Waiting/|/(Notify|RolloutPaused|OnDelete|Partitioned|ChangedBeforeAdoption)$'))
        && has(status.observedGeneration) && status.observedGeneration >= metadata.generation
        && status.replicas == spec.replicas && status.availableReplicas == spec.replicas
        && (spec.updateStrategy.type == 'OnDelete' ||
        (has(status.updatedReplicas) ? status.updatedReplicas : 0) >=
        spec.replicas - (has(spec.updateStrategy.rollingUpdate) ? spec.updateStrategy.rollingUpdate.partition : 0))
    - apiVersion: apps/v1
      kind: DaemonSet
      current: >-
        (!has(metadata.annotations) || !('knockon.dev/state' in metadata.annotations) ||
        metadata.annotations['knockon.dev/state'].matches('^Waiting/|/(Notify|RolloutPaused|OnDelete|Partitioned|ChangedBeforeAdoption)$'))
        && has(status.observedGeneration) && status.observedGeneration >= metadata.generation
        && (has(status.numberAvailable) ? status.numberAvailable : 0) == status.desiredNumberScheduled
        && (spec.updateStrategy.type == 'OnDelete' ||
        (has(status.updatedNumberScheduled) ? status.updatedNumberScheduled : 0) == status.desiredNumberScheduled)
