-- flags: allow-oom
-- needs: lanes claims
local queue, claim = request.queue, request.claim
local turns = K .. 'turns:' .. queue
local turn = call('HMGET', turns, 'lease', 'until')
if turn[1] ~= request.lease or tonumber(turn[2]) <= now then return refuse('') end

local reply = new_reply(claim)
-- Each grant is {lane, count, not before, starts}.
local names, wants, want_at = {}, {}, {}
for place, grant in ipairs(request.grants) do names[place] = grant[1] end
local stored = stored_lanes(queue, names)
for place, grant in ipairs(request.grants) do
  local is_held = stored[place] and touch(queue, grant[1], nil, stored[place]).not_before > now  -- since the peek
  if grant[2] > 0 and not is_held then
    want_at[place] = {lane = grant[1], most = grant[2], taken = 0, emptied = false}
    wants[#wants + 1] = want_at[place]
  end
end
lease_from(reply, claim.lease, queue, wants, claim.queues[1][2])

local gone = {}
for place, grant in ipairs(request.grants) do
  local want = want_at[place]
  if grant[1] == '' then
    if want then call('HSET', turns, 'plain', text(now)) end
  elseif want and want.emptied and not stored[place] then  -- it has nothing to remember
    gone[#gone + 1] = grant[1]
  else
    local lane, taken = touch(queue, grant[1], nil, stored[place] or false), want and want.taken or 0
    local _, _, window = limits(lane.rules)
    lane.emptied, lane.taken, lane.taken_at = want and want.emptied, taken, now
    lane.not_before = math.max(lane.not_before, grant[3] or 0, taken > 0 and now or 0)
    lane.starts = given(grant[4]) or lane.starts
    if window and taken > 0 then lane.keep = math.max(lane.keep, now + window + 1) end
  end
end
in_chunks('ZREM', K .. 'pointers:' .. queue, gone)
in_chunks('ZREM', K .. 'backlogs:' .. queue, gone)
settle()
local starts = given(request.starts)
call('HSET', turns, 'until', 0, 'starts', starts or '', 'taken', starts and #reply[1] or 0, 'taken_at', text(now))
return {now, {reply}, next_due({queue})}
