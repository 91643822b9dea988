-- Leasing jobs. A claim's reply is {ids, due times, records, marks, large bodies}.

local function new_reply(claim)
  return {{}, {}, {}, {}, {}, bytes = claim.bytes, idle = claim.idle}
end

-- Leases up to `most` ready jobs from the head of a lane. Returns how many, and whether the lane is now empty.
local function lease_from(reply, lease, queue, lane, most, duration)
  local key = waiting_key(queue, lane)
  local head = call('ZRANGE', key, 0, most, 'WITHSCORES')
  local ids = {}
  for place = 1, math.min(most, #head / 2) do
    if tonumber(head[2 * place]) > now then break end
    ids[place] = head[2 * place - 1]
  end
  local records, marks = in_chunks('HMGET', K .. 'jobs', ids), in_chunks('HMGET', K .. 'marks', ids)
  local prefix = lease .. SEP .. queue .. SEP .. (lane == '' and 'p' or 'l') .. SEP
  local ends, entries, scored, before, taken = text(now + duration), {}, {}, #reply[1], 0
  for place, id in ipairs(ids) do
    local record, due = records[place], head[2 * place]
    local large = string.byte(record) == 76
    reply.bytes = reply.bytes - (large and tonumber(string.match(record, '%d+')) or #record)
    if reply.bytes < 0 and before + taken >= math.max(reply.idle, 1) then break end
    taken = place
    reply[1][before + place], reply[2][before + place] = id, due
    reply[3][before + place], reply[4][before + place] = record, marks[place]
    if large then reply[5][#reply[5] + 1] = call('HGET', K .. 'bodies', id) end
    entries[2 * place - 1], entries[2 * place] = id, prefix .. due
    scored[2 * place - 1], scored[2 * place] = ends, id
  end
  if taken > 0 then
    call('ZREMRANGEBYRANK', key, 0, taken - 1)
    in_chunks('HSET', K .. 'leases', entries)
    in_chunks('ZADD', K .. 'running:' .. queue, scored)
    if lane ~= '' then
      in_chunks('ZREM', K .. 'laned:' .. queue, {unpack(ids, 1, taken)})
      call('HINCRBY', K .. 'busy:' .. queue, lane, taken)
    end
  end
  return taken, taken == #head / 2
end

local function next_due(queues)
  local due = {}
  for _, queue in ipairs(queues) do
    local plain, pointer = first_score(waiting_key(queue, '')), first_score(K .. 'pointers:' .. queue)
    if plain or pointer then due[#due + 1] = {queue, math.min(plain or pointer, pointer or plain)} end
  end
  return due
end
