-- Forwards radiographs to AT-CXR Node as they arrive. The node itself skips what is no frontal chest.
-- Name this file under "LuaScripts", and the node under "DicomModalities" as "atcxr".

local RADIOGRAPH = { CR = true, DX = true }

function OnStoredInstance(instanceId, tags, metadata, origin)
  if RADIOGRAPH[tags["Modality"] or ""] then
    SendToModality(instanceId, "atcxr")
  end
end
