-- flags: allow-oom
-- needs: lanes claims
local queue, claim = request.queue, request.claim
local turns = K .. 'turns:' .. queue
local turn = call('HMGET', turns, 'lease', 'until')
if turn[1] ~= request.lease or tonumber(turn[2]) <= now then return refuse('') end

local reply = new_reply(claim)
-- Each grant is {lane, count, not before, starts}.
local names, lanes, wants, want_at = {}, {}, {}, {}
for place, grant in ipairs(request.grants) do names[place] = grant[1] end
for place, stored in ipairs(in_chunks('HMGET', K .. 'lanes:' .. queue, names)) do
  local name, most = names[place], request.grants[place][2]
  lanes[place] = name ~= '' and touch(queue, name, nil, stored)
  if most > 0 and (name == '' or lanes[place].not_before <= now) then  -- held since the peek?
    want_at[place] = {lane = name, most = most, key = '', seen = 0, taken = 0}  -- sized once
    wants[#wants + 1] = want_at[place]
  end
end
lease_from(reply, claim.lease, queue, wants, claim.queues[1][2])

for place, grant in ipairs(request.grants) do
  local lane, want = lanes[place], want_at[place]
  if not lane then
    if want then call('HSET', turns, 'plain', text(now)) end
  else
    local taken, emptied = want and want.taken or 0, want and want.emptied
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
