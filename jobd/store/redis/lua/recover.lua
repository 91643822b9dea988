-- flags: allow-oom
-- needs: lanes
-- With a prefix, the jobs whose leases start so; without one, a sweep. Returns how many, and whether to go on.
local MOST, prefix, recovered = 1000, request.prefix, 0

for _, queue in ipairs(all_queues()) do
  local ids = call('ZRANGE', K .. 'running:' .. queue, '-inf', prefix and '+inf' or text(now), 'BYSCORE')
  for place, entry in ipairs(in_chunks('HMGET', K .. 'leases', ids)) do
    if recovered < MOST and (not prefix or string.sub(entry, 1, #prefix) == prefix) then
      local job = load_job(ids[place])
      local due = detach(job)
      wait(job, due)
      call('HSET', K .. 'leases', job.id, table.concat({split(entry, 1), queue, 'w', text(due)}, SEP))
      local lost, started, progress, history = load_marks(job.id)
      call('HSET', K .. 'marks', job.id, table.concat({lost + request.lost, started, progress, history}, SEP))
      recovered = recovered + 1
    end
  end
end

local more = recovered == MOST
if not prefix then
  local kept = call('ZRANGE', K .. 'kept', '-inf', text(now), 'BYSCORE', 'LIMIT', 0, MOST / 2)
  for _, member in ipairs(kept) do touch(split(member, 2)).keep = 0 end
  in_chunks('ZREM', K .. 'kept', kept)
  local expired = call('ZRANGE', K .. 'cell_ends', '-inf', text(now), 'BYSCORE', 'LIMIT', 0, MOST)
  for _, name in ipairs(expired) do delete_cell(name) end
  more = more or #kept == MOST / 2 or #expired == MOST
end
settle()
return {recovered, more and 1 or 0}
