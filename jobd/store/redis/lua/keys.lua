-- Scripts with `needs` start with this file. All keys begin with KEYS[1], which is jobd:{name}:, so they share one
-- Cluster slot. None has a TTL. Fields are joined by the unit separator, written | here.
--
-- format            string  the format version
-- jobs              hash    id -> kind|size|queue|lane|name|rules|unique key|until started|body
--                           kind is L if the body is in `bodies`, and else S
-- bodies            hash    id -> a large body, so that reading a record never copies one
-- marks             hash    id -> lost|ever started|progress|history, for a job that has been claimed before
-- leases            hash    id -> lease|queue|kind|due time; kind is p (running, plain), l (running, in a
--                           lane, which follows) or w (recovered and waiting, while a late outcome is still welcome)
-- sizes             hash    queue -> jobs waiting or running;  !queue -> failed jobs
-- waiting:Q|LANE    zset    id by due time; the plain jobs' lane is empty
-- laned:Q           zset    id by due time, for all of a queue's lanes together
-- running:Q         zset    id by the end of its lease
-- pointers:Q        zset    lane by vesting time
-- backlogs:Q        zset    lane by how many jobs wait in it
-- templates         hash    every template that a lane has had, so that a lane's name leads to its ids
-- busy:Q            hash    lane -> running jobs
-- lanes:Q           hash    lane -> rules|not before|keep until|starts|taken|taken at|held until, if any matters
-- kept              zset    queue|lane by when it may forget its rate or hold
-- turns:Q           hash    the queue lease, the queue's own starts, and when plain jobs last had a turn
-- unique            hash    key -> the live jobs that have it: one id, or two joined by |
-- failures          hash    id -> failed at|reason|pattern|error
-- failed            zset    zero-padded time of failure, then id, in order of text
-- groups            zset    queue|name|pattern by how many have failed so
-- group:Q|NAME|PAT  zset    id by time of failure
-- cells             hash    name -> value, with `cell_names` in order of text and `cell_ends` by expiry
--
-- ARGV[1] is the request, as JSON. A script is never rolled back, so each checks before it writes.

local K, SEP, PARKED, CHUNK = KEYS[1], '\31', 5e13, 4000
local call, null = redis.call, cjson.null

local format = call('GET', K .. 'format')
if format ~= '1' then return redis.error_reply('FORMAT ' .. (format or '')) end

local request = cjson.decode(ARGV[1])
local now = request.now
if not now then
  local time = call('TIME')
  now = time[1] * 1000 + math.floor(time[2] / 1000)
end

local last_number, last_text
local function text(number)  -- formatting is slow, and loops often repeat a number
  if number ~= last_number then last_number, last_text = number, string.format('%d', number) end
  return last_text
end

local function given(value) if value ~= null then return value end end
local function refuse(what) return redis.error_reply('REFUSED ' .. what) end
local function waiting_key(queue, lane) return K .. 'waiting:' .. queue .. SEP .. lane end

local patterns = {}
local function split(joined, count)
  patterns[count] = patterns[count] or '^' .. string.rep('([^\31]*)\31', count - 1) .. '([^\31]*)'
  return string.match(joined, patterns[count])
end

-- `unpack` fails near 8,000 values.
local function in_chunks(command, key, values)
  if #values <= CHUNK then return #values > 0 and call(command, key, unpack(values)) or {} end
  local replies = {}
  for from = 1, #values, CHUNK do
    local reply = call(command, key, unpack(values, from, math.min(from + CHUNK - 1, #values)))
    for _, each in ipairs(type(reply) == 'table' and reply or {}) do replies[#replies + 1] = each end
  end
  return replies
end

-- A command costs far more than one more argument, so loops put their writes off until `flush`.
-- Two commands on one key may run in either order: give each member to only one of them.
local put_off = {}
local function later(command, key, first, second)
  put_off[command] = put_off[command] or {}
  local values = put_off[command][key] or {}
  put_off[command][key], values[#values + 1], values[#values + 2] = values, first, second
end

local function flush()
  for command, keys in pairs(put_off) do
    for key, values in pairs(keys) do in_chunks(command, K .. key, values) end
  end
  put_off = {}
end

local function first_score(key)
  return tonumber(call('ZRANGE', key, '0', '0', 'WITHSCORES')[2])
end

local function ring(queues)
  if next(queues) then redis.pcall('PUBLISH', request.bell, table.concat(queues, ' ')) end
end

local function load_job(id)
  local record = call('HGET', K .. 'jobs', id)
  if not record then return nil end
  local kind, size, queue, lane, name, rules, key, until_started = split(record, 8)
  return {
    id = id, large = kind == 'L', size = tonumber(size), queue = queue, lane = lane, name = name, rules = rules,
    key = key, until_started = until_started ~= '',
  }
end

local function load_marks(id)
  return split(call('HGET', K .. 'marks', id) or '0\31\31\31', 4)
end

local function all_queues()
  local queues = {}
  for _, name in ipairs(call('HKEYS', K .. 'sizes')) do
    if string.sub(name, 1, 1) ~= '!' then queues[#queues + 1] = name end
  end
  table.sort(queues)
  return queues
end

local function read_cell(name)
  local ends = call('ZSCORE', K .. 'cell_ends', name)
  return (not ends or tonumber(ends) > now) and call('HGET', K .. 'cells', name)
end

local function delete_cell(name)
  call('HDEL', K .. 'cells', name)
  call('ZREM', K .. 'cell_names', name)
  call('ZREM', K .. 'cell_ends', name)
end

-- Each of the request's cells is {name, value, ttl, expected}.
local function cells_are_as_expected()
  for _, cell in ipairs(request.cells) do
    if given(cell[4]) and cell[4] ~= (read_cell(cell[1]) or '') then return false end
  end
  return true
end

local function write_cells()
  for _, cell in ipairs(request.cells) do
    delete_cell(cell[1])
    if given(cell[2]) then
      call('HSET', K .. 'cells', cell[1], cell[2])
      call('ZADD', K .. 'cell_names', 0, cell[1])
      if given(cell[3]) then call('ZADD', K .. 'cell_ends', text(now + cell[3]), cell[1]) end
    end
  end
end

local function state_of(job)
  if call('HEXISTS', K .. 'failures', job.id) == 1 then return 'failed' end
  return call('ZSCORE', K .. 'running:' .. job.queue, job.id) and 'running' or 'waiting'
end
