-- Leasing jobs. A claim's reply is {ids, due times, records, marks, large bodies}.

local function new_reply(claim)
  return {{}, {}, {}, {}, {}, bytes = claim.bytes, idle = claim.idle}
end

-- Leases ready jobs from the heads of a queue's lanes. Each want is {lane, most}, and is given `taken` and `emptied`.
local function lease_from(reply, lease, queue, wants, duration)
  local ids, dues, owners, found = {}, {}, {}, 0
  local prefix, keys, seen = waiting_key(queue, ''), {}, {}
  for at, want in ipairs(wants) do
    keys[at], want.taken = prefix .. want.lane, 0
    local head = call('ZRANGE', keys[at], '0', text(want.most), 'WITHSCORES')
    seen[at] = #head / 2
    for place = 1, math.min(want.most, seen[at]) do
      if tonumber(head[2 * place]) > now then break end
      found = found + 1
      ids[found], dues[found], owners[found] = head[2 * place - 1], head[2 * place], want
    end
  end

  local records, marks = in_chunks('HMGET', K .. 'jobs', ids), in_chunks('HMGET', K .. 'marks', ids)
  local plain, in_lane = lease .. SEP .. queue .. SEP .. 'p' .. SEP, lease .. SEP .. queue .. SEP .. 'l' .. SEP
  local ends, entries, scored, laned, before = text(now + duration), {}, {}, {}, #reply[1]
  for place, id in ipairs(ids) do
    local record, due, want = records[place], dues[place], owners[place]
    local large = string.byte(record) == 76
    reply.bytes = reply.bytes - (large and tonumber(string.match(record, '%d+')) or #record)
    if reply.bytes < 0 and before + place > math.max(reply.idle, 1) then break end
    want.taken = want.taken + 1
    reply[1][before + place], reply[2][before + place] = id, due
    reply[3][before + place], reply[4][before + place] = record, marks[place]
    if large then reply[5][#reply[5] + 1] = call('HGET', K .. 'bodies', id) end
    entries[2 * place - 1], entries[2 * place] = id, want.lane == '' and plain .. due or in_lane .. due .. SEP .. want.lane
    scored[2 * place - 1], scored[2 * place] = ends, id
    if want.lane ~= '' then laned[#laned + 1] = id end
  end
  in_chunks('HSET', K .. 'leases', entries)
  in_chunks('ZADD', K .. 'running:' .. queue, scored)
  in_chunks('ZREM', K .. 'laned:' .. queue, laned)

  local started, empty = {}, {}
  for at, want in ipairs(wants) do
    want.emptied = want.taken == seen[at]
    if want.taken > 0 then
      if want.emptied then empty[#empty + 1] = keys[at] else call('ZREMRANGEBYRANK', keys[at], '0', text(want.taken - 1)) end
      if want.lane ~= '' then started[want.lane] = want.taken end
    end
  end
  if #empty > 0 then call('DEL', unpack(empty)) end
  count_running(queue, started)
end

local function next_due(queues)
  local due = {}
  for _, queue in ipairs(queues) do
    local plain, pointer = first_score(waiting_key(queue, '')), first_score(K .. 'pointers:' .. queue)
    if plain or pointer then due[#due + 1] = {queue, math.min(plain or pointer, pointer or plain)} end
  end
  return due
end
