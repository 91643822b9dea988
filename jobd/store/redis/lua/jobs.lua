-- Jobs coming into the store and leaving it.

local function has_started(id)
  return call('HEXISTS', K .. 'leases', id) == 1 or select(2, load_marks(id)) ~= ''
end

-- The live job that holds a unique key, if one does, and then any live job that has it.
local function holder_of(key)
  local holder, any
  for id in string.gmatch(call('HGET', K .. 'unique', key) or '', '[^\31]+') do
    any = id
    if not (load_job(id).until_started and has_started(id)) then holder = id end
  end
  return holder, any
end

local function take_key(key, id)
  local others = call('HGET', K .. 'unique', key)
  call('HSET', K .. 'unique', key, others and others .. SEP .. id or id)
end

local function free_key(job)
  if job.key == '' then return end
  local others = {}
  for id in string.gmatch(call('HGET', K .. 'unique', job.key) or '', '[^\31]+') do
    if id ~= job.id then others[#others + 1] = id end
  end
  if #others == 0 then return call('HDEL', K .. 'unique', job.key) end
  call('HSET', K .. 'unique', job.key, table.concat(others, SEP))
  local twin = load_job(others[1])
  local due = tonumber(call('ZSCORE', waiting_key(twin.queue, twin.lane), twin.id))
  if due and due >= PARKED then wait(twin, due - PARKED) end
end

local function count(queue, live, failed)
  call('HINCRBY', K .. 'sizes', queue, text(live))
  if failed then call('HINCRBY', K .. 'sizes', '!' .. queue, text(failed)) end
end

local function erase(job)
  for _, hash in ipairs({'jobs', 'marks', 'leases', job.large and 'bodies' or nil}) do
    call('HDEL', K .. hash, job.id)
  end
end

local function delete_live(job)
  detach(job)
  free_key(job)
  erase(job)
  count(job.queue, -1)
end

-- Each is {id, queue, delay, at, lane, rules, unique key, whether it is large}; its record, and then any
-- large body, is next in ARGV. Leaves out those that are already here, and the twins of a key's holder.
local function choose(news)
  local chosen, holders, ids, place = {}, {}, {}, 2
  for at, new in ipairs(news) do ids[at] = new[1] end
  local here = in_chunks('HMGET', K .. 'jobs', ids)
  for at, new in ipairs(news) do
    local job = {id = new[1], queue = new[2], lane = new[5], rules = new[6], key = new[7], record = ARGV[place]}
    job.due, job.body = given(new[4]) or now + new[3], new[8] and ARGV[place + 1]
    if select(2, limits(job.rules)) then job.due = math.max(job.due, now) end  -- ordered: no overtaking
    place = place + (new[8] and 2 or 1)
    local holder, twin
    if job.key ~= '' then
      holder, twin = holder_of(job.key)
      holders[#holders + 1], holders[#holders + 2] = job.key, holder or job.id
    end
    if twin then job.due = job.due + PARKED end
    if not holder and not here[at] then chosen[#chosen + 1] = job end
  end
  return chosen, holders
end

local function insert(jobs)
  local records, plain, sizes, queues, has_entries, templates = {}, {}, {}, {}, {}, {}
  for _, job in ipairs(jobs) do
    local queue = job.queue
    if not sizes[queue] then
      sizes[queue], plain[queue], queues[#queues + 1] = 0, {}, queue
      has_entries[queue] = call('EXISTS', K .. 'lanes:' .. queue) == 1
    end
    sizes[queue] = sizes[queue] + 1
    records[#records + 1], records[#records + 2] = job.id, job.record
    if job.body then call('HSET', K .. 'bodies', job.id, job.body) end
    if job.key ~= '' then take_key(job.key, job.id) end
    if job.lane == '' then
      local scored = plain[queue]
      scored[#scored + 1], scored[#scored + 2] = text(job.due), job.id
    else
      local due = text(job.due)
      call('ZADD', waiting_key(queue, job.lane), due, job.id)
      later('ZADD', 'laned:' .. queue, due, job.id)
      local lane = touch(queue, job.lane, nil, has_entries[queue] and nil)  -- false spares the lookup
      if lane.rules ~= '' and lane.rules ~= job.rules then lane.not_before = lane.held end  -- the old rate's wait ends
      lane.rules = job.rules
      templates[string.match(job.lane, '@(.*)') or ''] = true
    end
  end
  for template in pairs(templates) do later('HSET', 'templates', template, '') end
  in_chunks('HSET', K .. 'jobs', records)
  for _, queue in ipairs(queues) do
    in_chunks('ZADD', waiting_key(queue, ''), plain[queue])
    count(queue, sizes[queue])
  end
  settle()
  ring(queues)
end
