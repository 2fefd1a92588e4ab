# A merge patch for Argo CD's argocd-cm ConfigMap. Helm does not install it; see docs/reference/gitops.md.
data:
  resource.customizations.health.scheduledjobs.dev_ScheduledJob: |
    -- Argo CD leaves out the string and math libraries, and offers os only through require.
    local os = require("os")
    local ROLLOUT_SECONDS = 15 * 60

    local status = obj.status or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local ready, lastRun = conditions.Ready, conditions.LastRunSucceeded

    if ready == nil or status.observedGeneration ~= obj.metadata.generation then
      local scheduler = obj.spec.scheduler or "default"
      return { status = "Progressing", message = "Waiting for the scheduler " .. scheduler .. " to see this version." }
    end

    if ready.status ~= "True" then
      -- A handler or PodTemplate that is missing may arrive with the rest of the sync, which Degraded would fail.
      -- Argo CD's os.date ignores "!" when it is given a time, so UTC goes in and comes out as if it were local.
      local utc = os.date("!*t")
      utc.isdst = nil
      local rolloutsSince = os.date("%Y-%m-%dT%H:%M:%SZ", os.time(utc) - ROLLOUT_SECONDS)
      local mayBeRollout = conditions.Stalled == nil and ready.lastTransitionTime > rolloutsSince
      return { status = mayBeRollout and "Progressing" or "Degraded", message = ready.message }
    end

    if status.owedCount ~= nil then
      local owes = "Runs owed: " .. status.owedCount .. ". "
      local isFailing = status.unrepaired ~= nil or status.olderUnrepaired ~= nil
      -- A job that is only suspended stays Healthy, because a sync waits on Suspended for ever.
      local isSuspended = obj.spec.suspend or (obj.status.cronJob ~= nil and obj.status.cronJob.suspended)
      if isSuspended and not isFailing then
        return { status = "Healthy", message = owes .. ready.message }
      end
      return { status = "Degraded", message = owes .. (status.error or "") }
    end
    if ready.reason == "Scheduled" and lastRun ~= nil and lastRun.status == "False" then
      return { status = "Healthy", message = "The last run did not succeed: " .. lastRun.message }
    end
    return { status = "Healthy", message = (conditions.Completed or ready).message }
