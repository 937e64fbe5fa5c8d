# Merge this into the ConfigMap argocd-cm. A custom health check replaces the built-in one, so this judges the rollout too.
data:
  resource.customizations.health.apps_Deployment: &workload |
    local spec, status = obj.spec, obj.status or {}
    local state = (obj.metadata.annotations or {})["knockon.dev/state"] or "Current"
    local function result(health, message)
      return { status = health, message = message }
    end

    -- Argo CD's Lua has no string library, so the state is told by how it sorts.
    local function is(word)
      return state > word .. "/" and state < word .. "/zz"
    end

    -- With these, pods lack a change because their owner wants it so.
    local byChoice = {}
    for _, reason in ipairs({ "Notify", "RolloutPaused", "OnDelete", "Partitioned", "ChangedBeforeAdoption" }) do
      byChoice["Stale/" .. reason] = true
    end
    if is("Blocked") or (is("Stale") and not byChoice[state]) then
      return result("Degraded", "knockon reports " .. state .. "; knockon why says more")
    end
    if spec.paused then
      return result("Suspended", "The rollout is paused")
    end
    if (status.observedGeneration or 0) < obj.metadata.generation then
      return result("Progressing", "Waiting for its controller")
    end
    for _, condition in ipairs(status.conditions or {}) do
      if condition.reason == "ProgressDeadlineExceeded" then
        return result("Degraded", condition.message)
      end
    end

    local wanted, updated, ready = spec.replicas or 1, status.updatedReplicas or 0, status.availableReplicas or 0
    if obj.kind == "DaemonSet" then
      wanted, updated, ready = status.desiredNumberScheduled or 0, status.updatedNumberScheduled or 0, status.numberAvailable or 0
    end
    local strategy = spec.updateStrategy or {}
    local kept = strategy.type == "OnDelete" and wanted or (strategy.rollingUpdate or {}).partition or 0
    if updated < wanted - kept or ready < wanted or (status.replicas or 0) > wanted then
      return result("Progressing", updated .. " of " .. wanted .. " pods are updated, and " .. ready .. " are available")
    end
    if is("Delivering") then
      return result("Progressing", "knockon reports " .. state)
    end
    return result("Healthy", state ~= "Current" and "knockon reports " .. state or "")
  resource.customizations.health.apps_StatefulSet: *workload
  resource.customizations.health.apps_DaemonSet: *workload

  # knockon's own kinds. A wildcard works only under this key.
  resource.customizations: |
    "knockon.dev/*":
      health.lua: |
        local health = { status = "Progressing", message = "Waiting for knockon" }
        for _, condition in ipairs((obj.status or {}).conditions or {}) do
          if condition.observedGeneration == obj.metadata.generation then
            if condition.type == "Stalled" and condition.status == "True" then
              return { status = "Degraded", message = condition.message }
            end
            if condition.type == "Ready" then
              health = { status = condition.status == "True" and "Healthy" or "Progressing", message = condition.message }
            end
          end
        end
        return health
