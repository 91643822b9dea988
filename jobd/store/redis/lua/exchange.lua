-- flags: allow-oom
-- needs: lanes jobs claims

-- Each move is as `Move` orders its fields.
if not cells_are_as_expected() then return refuse('') end
for _, move in ipairs(request.moves) do
  if split(call('HGET', K .. 'leases', move[1]) or '', 1) ~= move[2] then return refuse('') end
end
local simple, by_queue, ended, others = {}, {}, {}, {}
for place, entry in ipairs(in_chunks('HMGET', K .. 'leases', request.done)) do
  local id = request.done[place]
  local lease, queue, kind = string.match(entry or '', '^([^\31]*)\31([^\31]*)\31(.)')
  if lease ~= request.leases[place] then return refuse('') end
  if kind == 'w' or not request.untied then
    others[#others + 1] = id
  else
    local ids = by_queue[queue] or {}
    by_queue[queue], ids[#ids + 1], simple[#simple + 1] = ids, id, id
    if kind == 'l' then
      local lanes, lane = ended[queue] or {}, string.match(entry, '^.*\31(.*)')
      ended[queue], lanes[lane] = lanes, (lanes[lane] or 0) - 1
    end
  end
end

write_cells()

for queue, changes in pairs(ended) do count_running(queue, changes) end
for queue, ids in pairs(by_queue) do
  in_chunks('ZREM', K .. 'running:' .. queue, ids)
  count(queue, -#ids)
end
for _, hash in ipairs({'jobs', 'leases', 'marks', 'bodies'}) do
  if call('EXISTS', K .. hash) == 1 then in_chunks('HDEL', K .. hash, simple) end
end
for _, id in ipairs(others) do delete_live(load_job(id)) end

for _, move in ipairs(request.moves) do
  local job, delay, reason = load_job(move[1]), given(move[3]), given(move[6])
  local due = detach(job)
  call('HDEL', K .. 'leases', job.id)
  local lost, _, progress, history = load_marks(job.id)
  progress, history = given(move[4]) or progress, given(move[5]) or history
  if lost ~= '0' or progress ~= '' or history ~= '' then
    later('HSET', 'marks', job.id, table.concat({lost, progress ~= '' and '1' or '', progress, history}, SEP))
  end
  if reason then
    local group = table.concat({job.queue, job.name, move[8]}, SEP)
    later('HSET', 'failures', job.id, table.concat({text(now), reason, move[8], given(move[7]) or ''}, SEP))
    later('ZADD', 'failed', '0', string.format('%014d', now) .. job.id)
    later('ZADD', 'group:' .. group, text(now), job.id)
    call('ZINCRBY', K .. 'groups', '1', group)
    free_key(job)
    count(job.queue, -1, 1)
  elseif delay and job.lane ~= '' and (move[9] or select(2, limits(job.rules))) then
    local lane = touch(job.queue, job.lane)
    lane.not_before, lane.keep = math.max(lane.not_before, now + delay), math.max(lane.keep, now + delay)
    lane.held = math.max(lane.held, now + delay)
    wait(job, due)
  else
    wait(job, delay and now + delay or due)
  end
end
flush()
insert((choose(request.jobs)))

local claimed, asked = {}, {}
for place, claim in ipairs(request.claims) do
  local reply, lanes_are_due = new_reply(claim), false
  for _, queue in ipairs(claim.queues) do
    asked[#asked + 1] = queue[1]
    lanes_are_due = lanes_are_due or (first_score(K .. 'pointers:' .. queue[1]) or now + 1) <= now
  end
  for _, queue in ipairs(claim.queues) do
    local left = claim.limit - #reply[1]
    if left > 0 and reply.bytes >= 0 and not lanes_are_due then
      lease_from(reply, claim.lease, queue[1], {{lane = '', most = left}}, queue[2])
    end
  end
  claimed[place] = reply
end
return {now, claimed, next_due(asked)}
