-- Whatever may change a lane first touches it; `settle` then computes every touched pointer from its jobs.

local touched, touched_in_order = {}, {}

-- `stored` is the lane's entry, from a caller that has read many at once.
local function load_lane(queue, name, stored)
  local lane = {
    queue = queue, name = name, rules = '', not_before = 0, keep = 0, starts = '', taken = 0, taken_at = 0, held = 0,
  }
  if stored == nil then stored = call('HGET', K .. 'lanes:' .. queue, name) end
  if stored then
    local rules, not_before, keep, starts, taken, taken_at, held = split(stored, 7)
    lane.stored, lane.rules, lane.starts = true, rules, starts
    lane.not_before, lane.keep = tonumber(not_before), tonumber(keep)
    lane.taken, lane.taken_at, lane.held = tonumber(taken), tonumber(taken_at), tonumber(held)
  end
  return lane
end

-- The entries of those lanes that have one, by their place among the names.
local function stored_lanes(queue, names)
  local key, entries = K .. 'lanes:' .. queue, {}
  for place, stored in ipairs(call('EXISTS', key) == 1 and in_chunks('HMGET', key, names) or {}) do
    entries[place] = stored or nil
  end
  return entries
end

-- A lane that has been forgotten gets its rules back from the job that returns to it.
local function touch(queue, name, rules, stored)
  local key = queue .. SEP .. name
  if not touched[key] then
    local lane = load_lane(queue, name, stored)
    if rules and rules ~= '' and not lane.stored and not call('ZSCORE', K .. 'pointers:' .. queue, name) then
      lane.rules = rules
    end
    touched[key] = lane
    touched_in_order[#touched_in_order + 1] = lane
  end
  return touched[key]
end

-- max_running, ordered, window
local function limits(rules)
  if rules == '' then return nil, false, nil end
  local decoded = cjson.decode(rules)
  return given(decoded[1]), decoded[2], given(decoded[3])
end

local function running_in(queue, lane)
  return tonumber(call('HGET', K .. 'busy:' .. queue, lane)) or 0
end

local function settle()
  for _, lane in ipairs(touched_in_order) do
    local queue, name = lane.queue, lane.name
    local head = not lane.emptied and call('ZRANGE', waiting_key(queue, name), '0', '1', 'WITHSCORES')
    local due = head and tonumber(head[2])
    if due then
      local most = limits(lane.rules)
      -- A full lane is looked at again in a second, in case one of its running jobs dates from before its limit.
      local full = most and running_in(queue, name) >= most
      later('ZADD', 'pointers:' .. queue, text(math.max(due, lane.not_before, full and now + 1000 or 0)), name)
      later('ZADD', 'backlogs:' .. queue, head[3] and text(call('ZCARD', waiting_key(queue, name))) or '1', name)
    else
      later('ZREM', 'pointers:' .. queue, name)
      later('ZREM', 'backlogs:' .. queue, name)
    end
    if lane.keep > 0 or (due and (lane.rules ~= '' or lane.not_before > 0)) then
      later('HSET', 'lanes:' .. queue, name, table.concat(
        {lane.rules, text(lane.not_before), text(lane.keep), lane.starts, lane.taken, text(lane.taken_at),
         text(lane.held)}, SEP))
      if lane.keep > 0 then later('ZADD', 'kept', text(lane.keep), queue .. SEP .. name) end
    elseif lane.stored then
      later('HDEL', 'lanes:' .. queue, name)
    end
  end
  flush()
  touched, touched_in_order = {}, {}
end

local function wait(job, due)
  call('ZADD', waiting_key(job.queue, job.lane), text(due), job.id)
  if job.lane ~= '' then
    call('ZADD', K .. 'laned:' .. job.queue, text(due), job.id)
    touch(job.queue, job.lane, job.rules)
  end
end

-- `changes` maps lanes to how many more jobs run in each.
local function count_running(queue, changes)
  local key, names, busy, idle = K .. 'busy:' .. queue, {}, {}, {}
  for name in pairs(changes) do names[#names + 1] = name end
  for place, before in ipairs(in_chunks('HMGET', key, names)) do
    local name = names[place]
    local running = (before or 0) + changes[name]
    if running > 0 then busy[#busy + 1], busy[#busy + 2] = name, text(running) else idle[#idle + 1] = name end
  end
  in_chunks('HSET', key, busy)
  in_chunks('HDEL', key, idle)
end

-- Takes a live job out of wherever it waits or runs, and returns its due time.
local function detach(job)
  local due
  if call('ZREM', K .. 'running:' .. job.queue, job.id) == 1 then
    due = select(4, split(call('HGET', K .. 'leases', job.id), 4))
    if job.lane ~= '' then count_running(job.queue, {[job.lane] = -1}) end
  else
    due = call('ZSCORE', waiting_key(job.queue, job.lane), job.id)
    call('ZREM', waiting_key(job.queue, job.lane), job.id)
    if job.lane ~= '' then call('ZREM', K .. 'laned:' .. job.queue, job.id) end
  end
  if job.lane ~= '' then touch(job.queue, job.lane, job.rules) end
  return tonumber(due)
end
