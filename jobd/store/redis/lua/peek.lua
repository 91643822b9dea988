-- flags: allow-oom
-- needs: lanes
local queue = request.queue
local turns = K .. 'turns:' .. queue
local turn = call('HMGET', turns, 'holder', 'until', 'plain', 'starts', 'taken', 'taken_at')
if turn[1] and turn[1] ~= request.holder and tonumber(turn[2]) > now then
  return {now, tonumber(turn[2]), {'', 0}, {}, {}}
end
call('HSET', turns, 'lease', request.lease, 'holder', request.holder, 'until', text(now + request.duration))

-- The reply has each vested lane and its time in one flat list, and more only for the lanes that have rules.
local vested = call('ZRANGE', K .. 'pointers:' .. queue, '-inf', text(now), 'BYSCORE', 'LIMIT', 0, request.limit, 'WITHSCORES')
local names, limited = {}, {}
for place = 1, #vested / 2 do names[place] = vested[2 * place - 1] end
for place, stored in pairs(stored_lanes(queue, names)) do
  local lane = load_lane(queue, names[place], stored)
  if lane.rules ~= '' then
    limited[#limited + 1] = {lane.name, tonumber(vested[2 * place]), lane.rules, running_in(queue, lane.name),
                             lane.starts, lane.taken, lane.taken_at}
  end
end
local plain = first_score(waiting_key(queue, ''))
if plain and plain <= now then
  vested[#vested + 1], vested[#vested + 2] = '', math.max(plain, tonumber(turn[3]) or 0)
end

local running = call('ZCARD', K .. 'running:' .. queue)
return {now, false, {'', 0, '', running, turn[4] or '', tonumber(turn[5]) or 0, tonumber(turn[6]) or 0}, vested, limited}
