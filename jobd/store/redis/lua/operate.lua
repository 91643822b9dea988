-- flags: allow-oom
-- needs: lanes jobs
-- Revives failed jobs, or removes those that are in the given state. Returns the ids that it did that for.
local function clear_failure(job, failure)
  local at, _, pattern = split(failure, 3)
  local group = table.concat({job.queue, job.name, pattern}, SEP)
  call('HDEL', K .. 'failures', job.id)
  call('ZREM', K .. 'failed', string.format('%014d', at) .. job.id)
  call('ZREM', K .. 'group:' .. group, job.id)
  if call('ZINCRBY', K .. 'groups', -1, group) == '0' then call('ZREM', K .. 'groups', group) end
end

if not cells_are_as_expected() then return refuse('') end
for _, id in ipairs(request.all_or_none and request.ids or {}) do
  local job = load_job(id)
  if not job or state_of(job) ~= request.state then return refuse('') end
end

local done, queues, rung = {}, {}, {}
for _, id in ipairs(request.ids) do
  local job, failure = load_job(id), call('HGET', K .. 'failures', id)
  local state = job and state_of(job)
  local has_twin = request.revive and job and job.key ~= '' and call('HEXISTS', K .. 'unique', job.key) == 1
  if state == request.state and not has_twin then
    done[#done + 1] = id
    if not failure then
      -- An ordered lane is held for the sake of the one job in it that has been tried.
      if select(2, limits(job.rules)) and select(3, load_marks(id)) ~= '' then
        local lane = touch(job.queue, job.lane)
        lane.not_before, lane.held = 0, 0
      end
      delete_live(job)
    elseif request.revive then
      clear_failure(job, failure)
      call('HSET', K .. 'marks', id, '0\31\31\31' .. select(4, load_marks(id)))
      if job.key ~= '' then take_key(job.key, id) end
      wait(job, now)
      count(job.queue, 1, -1)
      if not rung[job.queue] then rung[job.queue], queues[#queues + 1] = true, job.queue end
    else
      clear_failure(job, failure)
      erase(job)
      count(job.queue, 0, -1)
    end
  end
end
write_cells()
insert((choose(request.jobs)))
ring(queues)
return done
