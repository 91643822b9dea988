-- flags: allow-oom
-- needs: lanes
local queue = request.queue
local turns = K .. 'turns:' .. queue
local turn = call('HMGET', turns, 'holder', 'until', 'plain', 'starts', 'taken', 'taken_at')
if turn[1] and turn[1] ~= request.holder and tonumber(turn[2]) > now then
  return {now, tonumber(turn[2]), {'', 0}, {}}
end
call('HSET', turns, 'lease', request.lease, 'holder', request.holder, 'until', text(now + request.duration))

local offers = {}
local vested = call('ZRANGE', K .. 'pointers:' .. queue, '-inf', text(now), 'BYSCORE', 'LIMIT', 0, request.limit, 'WITHSCORES')
local names = {}
for place = 1, #vested / 2 do names[place] = vested[2 * place - 1] end
for place, stored in ipairs(in_chunks('HMGET', K .. 'lanes:' .. queue, names)) do
  local lane, offer = stored and load_lane(queue, names[place], stored), {names[place], tonumber(vested[2 * place])}
  if lane and lane.rules ~= '' then
    offer = {offer[1], offer[2], lane.rules, running_in(queue, lane.name), lane.starts, lane.taken, lane.taken_at}
  end
  offers[place] = offer
end
local plain = first_score(waiting_key(queue, ''))
if plain and plain <= now then offers[#offers + 1] = {'', math.max(plain, tonumber(turn[3]) or 0)} end

local running = call('ZCARD', K .. 'running:' .. queue)
return {now, false, {'', 0, '', running, turn[4] or '', tonumber(turn[5]) or 0, tonumber(turn[6]) or 0}, offers}
