-- flags: allow-oom
-- needs: lanes
-- With a prefix, one step of a scan for the jobs whose leases start so; without one, one step of a sweep.
-- Returns how many it recovered, and the next step's cursor, which is 0 at the end.
local MOST, prefix, recovered = 200, request.prefix, 0

local function recover(id, entry)
  local job = load_job(id)
  local due = detach(job)
  wait(job, due)
  call('HSET', K .. 'leases', id, table.concat({split(entry, 1), job.queue, 'w', text(due)}, SEP))
  local lost, started, progress, history = load_marks(id)
  call('HSET', K .. 'marks', id, table.concat({lost + request.lost, started, progress, history}, SEP))
  recovered = recovered + 1
end

if prefix then
  local cursor, found = unpack(call('HSCAN', K .. 'leases', request.cursor, 'COUNT', MOST))
  for place = 2, #found, 2 do
    local entry = found[place]
    if string.sub(entry, 1, #prefix) == prefix and select(3, split(entry, 3)) ~= 'w' then
      recover(found[place - 1], entry)
    end
  end
  settle()
  return {recovered, cursor}
end

local function ended(key, most)
  return call('ZRANGE', K .. key, '-inf', text(now), 'BYSCORE', 'LIMIT', 0, most)
end

for _, queue in ipairs(all_queues()) do
  if recovered == MOST then break end
  local ids = ended('running:' .. queue, MOST - recovered)
  for place, entry in ipairs(in_chunks('HMGET', K .. 'leases', ids)) do recover(ids[place], entry) end
end
local kept, expired = ended('kept', MOST), ended('cell_ends', MOST)
for _, member in ipairs(kept) do touch(split(member, 2)).keep = 0 end
in_chunks('ZREM', K .. 'kept', kept)
for _, name in ipairs(expired) do delete_cell(name) end
settle()
return {recovered, math.max(recovered, #kept, #expired) == MOST and '1' or '0'}
