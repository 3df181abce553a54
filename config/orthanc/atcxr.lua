-- Forwards chest radiographs to AT-CXR Node as they arrive.
-- It errs toward sending: the node skips laterals and whatever else it cannot judge.

local RADIOGRAPH = { CR = true, DX = true, DR = true, RG = true, OT = true, SC = true }
local CHEST_WORDS = { "CHEST", "THORA", "TORA", "LUNG", "CXR" }

local function mayBeChest(tags)
  local part = tags["BodyPartExamined"] or ""
  local words = string.upper(
    part .. " " .. (tags["SeriesDescription"] or "") .. " " .. (tags["StudyDescription"] or ""))
  for _, word in ipairs(CHEST_WORDS) do
    if string.find(words, word, 1, true) then return true end
  end
  return part == ""
end

-- Orthanc's own forwarding gives up at the first failure. This list waits for a node that is
-- stopped, for as long as Orthanc runs.
local waiting = {}

local function forward()
  if #waiting == 0 or not RestApiPost("/modalities/atcxr/echo", "{}") then return end
  local left = {}
  for _, id in ipairs(waiting) do
    if RestApiGet("/instances/" .. id) and not RestApiPost("/modalities/atcxr/store", id) then
      table.insert(left, id)
    end
  end
  waiting = left
end

function OnStoredInstance(instanceId, tags, metadata, origin)
  local isResult = tags["ManufacturerModelName"] == "AT-CXR Node"
  if RADIOGRAPH[tags["Modality"] or ""] and not isResult and mayBeChest(tags) then
    table.insert(waiting, instanceId)
    forward()
  end
end

OnStableStudy = forward
