-- flags: allow-oom
-- needs: lanes claims
local queue, claim = request.queue, request.claim
local turns = K .. 'turns:' .. queue
local turn = call('HMGET', turns, 'lease', 'until')
if turn[1] ~= request.lease or tonumber(turn[2]) <= now then return refuse('') end

local reply = new_reply(claim)
-- Each grant is {lane, count, not before, starts}.
for _, grant in ipairs(request.grants) do
  local taken, emptied = 0, false
  if grant[2] > 0 and (grant[1] == '' or touch(queue, grant[1]).not_before <= now) then  -- held since the peek?
    taken, emptied = lease_from(reply, claim.lease, queue, grant[1], grant[2], claim.queues[1][2])
  end
  if grant[1] == '' then
    if grant[2] > 0 then call('HSET', turns, 'plain', text(now)) end
  else
    local lane = touch(queue, grant[1])
    local _, _, window = limits(lane.rules)
    lane.emptied, lane.taken, lane.taken_at = emptied, taken, now
    lane.not_before = math.max(lane.not_before, grant[3] or 0, taken > 0 and now or 0)
    lane.starts = given(grant[4]) or lane.starts
    if window and taken > 0 then lane.keep = math.max(lane.keep, now + window + 1) end
  end
end
settle()
local starts = given(request.starts)
call('HSET', turns, 'until', 0, 'starts', starts or '', 'taken', starts and #reply[1] or 0, 'taken_at', text(now))
return {now, {reply}, next_due({queue})}
