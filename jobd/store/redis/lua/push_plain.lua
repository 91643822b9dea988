-- flags:
-- One small job with no lane, key or limit. It does without keys.lua, whose setup would cost more than this.
local K, call = KEYS[1], redis.call
local id, queue, record, delay, due, bell = unpack(ARGV)

local format = call('GET', K .. 'format')
if format ~= '1' then return redis.error_reply('FORMAT ' .. (format or '')) end
if call('HSETNX', K .. 'jobs', id, record) == 0 then return end
if due == '' then
  local time = call('TIME')
  due = string.format('%d', time[1] * 1000 + time[2] / 1000 + delay)
end
call('ZADD', K .. 'waiting:' .. queue .. '\31', due, id)
call('HINCRBY', K .. 'sizes', queue, '1')
redis.pcall('PUBLISH', bell, queue)
