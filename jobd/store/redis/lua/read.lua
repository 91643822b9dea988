-- flags: no-writes
-- needs: lanes
local verbs = {}

local function starts_with(whole, prefix) return string.sub(whole, 1, #prefix) == prefix end

-- As `Listed` orders its fields, and then the error's pattern.
local function listed(job)
  local failure, entry = call('HGET', K .. 'failures', job.id), call('HGET', K .. 'leases', job.id)
  local state, due, reason, pattern, error = 'waiting', nil, false, '', false
  if failure then
    due, reason, pattern, error = split(failure, 4)
    state = 'failed'
  elseif entry and select(3, split(entry, 3)) ~= 'w' then
    state, due = 'running', select(4, split(entry, 4))
  else
    due = call('ZSCORE', waiting_key(job.queue, job.lane), job.id)
  end
  return {job.id, job.queue, job.name, state, tonumber(due), job.size, reason, error, job.lane}, pattern
end

function verbs.now() return now end

function verbs.held()
  return in_chunks('HMGET', K .. 'leases', request.ids)
end

function verbs.states()
  local states = {}
  for place, id in ipairs(request.ids) do
    local job = load_job(id)
    states[place] = job and state_of(job) or ''
  end
  return states
end

function verbs.counts()
  local rows = {}
  for _, queue in ipairs(all_queues()) do
    local live, failed = unpack(call('HMGET', K .. 'sizes', queue, '!' .. queue))
    local ready, oldest = 0, now
    for _, key in ipairs({waiting_key(queue, ''), K .. 'laned:' .. queue}) do
      ready, oldest = ready + call('ZCOUNT', key, '-inf', text(now)), math.min(oldest, first_score(key) or now)
    end
    rows[#rows + 1] = {queue, tonumber(live), tonumber(failed) or 0, call('ZCARD', K .. 'running:' .. queue), ready, now - oldest}
  end
  return rows
end

function verbs.get()
  local rows = {}
  for _, id in ipairs(request.ids) do
    local job = load_job(id)
    if job then
      rows[#rows + 1] = {
        (listed(job)), call('HGET', K .. 'jobs', id), job.large and call('HGET', K .. 'bodies', id),
        call('HGET', K .. 'leases', id), call('HGET', K .. 'marks', id),
      }
    end
  end
  return rows
end

-- Looks at a bounded number of jobs, so a page may come back short.
function verbs.failed()
  local rows, since = {}, '[' .. string.format('%014d', request.since)
  local window = math.max(request.limit, request.narrowed and 500 or 0)
  local members = call('ZRANGE', K .. 'failed', request.cursor, since, 'BYLEX', 'REV', 'LIMIT', 0, window)
  for _, member in ipairs(members) do
    local job = load_job(string.sub(member, 15))
    if (given(request.queue) or job.queue) == job.queue and (given(request.job) or job.name) == job.name
        and starts_with(job.lane, request.lane) then
      local row, pattern = listed(job)
      if starts_with(pattern, request.error) then rows[#rows + 1] = row end
    end
    if #rows == request.limit then return {rows, '(' .. member} end
  end
  return {rows, #members == window and '(' .. members[#members]}
end

-- The rank of the first member that comes after a score and an id, which may have gone.
local function rank_after(key, score, id)
  local low, high = call('ZCOUNT', key, '-inf', '(' .. score), call('ZCOUNT', key, '-inf', score)
  while low < high do
    local middle = math.floor((low + high) / 2)
    if call('ZRANGE', key, middle, middle)[1] <= id then low = middle + 1 else high = middle end
  end
  return low
end

-- Walks each queue's sets in turn. The cursor is {queue, which set, score, id}.
function verbs.live()
  local rows, cursor = {}, request.cursor
  for _, queue in ipairs(given(request.queue) and {request.queue} or all_queues()) do
    local keys = request.state == 'running' and {K .. 'running:' .. queue} or {waiting_key(queue, ''), K .. 'laned:' .. queue}
    for which, key in ipairs(keys) do
      local resumed = queue == cursor[1] and which == cursor[2]
      if resumed or queue > cursor[1] or (queue == cursor[1] and which > cursor[2]) then
        local from = resumed and rank_after(key, cursor[3], cursor[4]) or 0
        local found = call('ZRANGE', key, from, from + request.limit - #rows - 1, 'WITHSCORES')
        for place = 1, #found, 2 do rows[#rows + 1] = listed(load_job(found[place])) end
        if #rows == request.limit then
          return {rows, cjson.encode({queue, which, found[#found], found[#found - 1]})}
        end
      end
    end
  end
  return {rows, false}
end

function verbs.groups()
  local rows = {}
  for _, group in ipairs(call('ZRANGE', K .. 'groups', 0, 1999, 'REV')) do
    local queue, name, pattern = split(group, 3)
    if (given(request.queue) or queue) == queue and (given(request.job) or name) == name
        and starts_with(pattern, request.error) then
      local key = K .. 'group:' .. group
      local count = call('ZCOUNT', key, text(request.since), '+inf')
      if count > 0 then
        rows[#rows + 1] = {queue, name, pattern, count, tonumber(call('ZRANGE', key, -1, -1, 'WITHSCORES')[2])}
      end
    end
  end
  return rows
end

-- As `LaneState` orders its fields.
function verbs.lanes()
  local queue, rows = request.queue, {}
  for place, name in ipairs(request.names) do
    local lane, waiting = load_lane(queue, name), waiting_key(queue, name)
    rows[place] = {
      {name, 0, lane.rules, running_in(queue, name), lane.starts, lane.taken, lane.taken_at},
      call('ZCARD', waiting), first_score(waiting) or false, lane.not_before, call('ZCOUNT', waiting, '-inf', text(now)),
    }
  end
  return rows
end

function verbs.longest_lanes()
  return call('ZRANGE', K .. 'backlogs:' .. request.queue, 0, request.limit - 1, 'REV')
end

function verbs.cells()
  local found = {}
  local names = call('ZRANGE', K .. 'cell_names', request.from, '(' .. request.prefix .. '\255', 'BYLEX', 'LIMIT', 0, request.limit)
  for place, name in ipairs(names) do found[place] = {name, read_cell(name)} end
  return {found, #names == request.limit and '(' .. names[#names]}
end

return verbs[request.verb]()
