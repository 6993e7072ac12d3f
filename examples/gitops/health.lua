-- Argo CD's health of a Deployment, DaemonSet or StatefulSet. It replaces the built-in check, so it covers ungated ones too.
local labels, status = obj.metadata.labels or {}, obj.status or {}
local held, waitingFor = labels["rollgate.dev/held"], labels["rollgate.dev/waiting-for"]

if held == "rejected" then
  return { status = "Degraded", message = "Rollgate rolled this template back; see rollgate status" }
elseif held and waitingFor then
  return { status = "Suspended", message = "Rollgate is waiting for " .. waitingFor }
elseif held then
  return { status = "Progressing", message = "Rollgate: " .. (labels["rollgate.dev/phase"] or "Pending") }
elseif obj.spec.paused then
  return { status = "Suspended", message = "The Deployment is paused" }
elseif (status.observedGeneration or 0) < obj.metadata.generation then
  return { status = "Progressing", message = "Waiting for the controller" }
end

for _, condition in ipairs(status.conditions or {}) do
  if condition.reason == "ProgressDeadlineExceeded" then
    return { status = "Degraded", message = condition.message }
  end
end

local wanted, updated, available, all = obj.spec.replicas, status.updatedReplicas, status.availableReplicas, status.replicas
local strategy = obj.spec.updateStrategy or {}
if strategy.type == "OnDelete" then
  return { status = "Healthy" }
elseif obj.kind == "DaemonSet" then
  wanted, updated, available = status.desiredNumberScheduled, status.updatedNumberScheduled, status.numberAvailable
elseif obj.kind == "StatefulSet" then
  -- The pods below the partition are meant to stay as they are.
  updated = math.min((updated or 0) + ((strategy.rollingUpdate or {}).partition or 0), wanted)
end
if (updated or 0) < (wanted or 0) or (available or 0) < (updated or 0) or (all or 0) > (updated or 0) then
  return { status = "Progressing", message = "Waiting for the pods" }
end
return { status = "Healthy" }
