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

function OnStoredInstance(instanceId, tags, metadata, origin)
  local isResult = tags["ManufacturerModelName"] == "AT-CXR Node"
  if RADIOGRAPH[tags["Modality"] or ""] and not isResult and mayBeChest(tags) then
    SendToModality(instanceId, "atcxr")
  end
end
