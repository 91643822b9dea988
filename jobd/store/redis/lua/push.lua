-- flags:
-- needs: lanes jobs
-- Without allow-oom, a full Redis refuses this script before it runs.
if not cells_are_as_expected() then return refuse('') end
local jobs, holders = choose(request.jobs)

if next(request.limits) then
  local added = {}
  for _, job in ipairs(jobs) do
    local limit = request.limits[job.queue] or {}
    local most, most_in_lane, lane = given(limit[1]), job.lane ~= '' and given(limit[2]), job.queue .. ' ' .. job.lane
    if most then
      added[job.queue] = (added[job.queue] or tonumber(call('HGET', K .. 'sizes', job.queue)) or 0) + 1
      if added[job.queue] > most then return refuse(job.queue) end
    end
    if most_in_lane then
      added[lane] = (added[lane] or call('ZCARD', waiting_key(job.queue, job.lane)) + running_in(job.queue, job.lane)) + 1
      if added[lane] > most_in_lane then return refuse(lane) end
    end
  end
end

write_cells()
insert(jobs)
return holders
