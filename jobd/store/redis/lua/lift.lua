-- flags: allow-oom
-- needs: lanes
-- Ends the holds on the named lanes. Returns how many there were.
local lifted = 0
for _, name in ipairs(request.names) do
  local lane = touch(request.queue, name)
  if lane.held > now then
    lane.not_before, lane.held, lifted = 0, 0, lifted + 1
  end
end
settle()
if lifted > 0 then ring({request.queue}) end
return lifted
