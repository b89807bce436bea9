-- Says that a replica is up, and tells it of the others and of the work that is due.
-- Times are in milliseconds.
local meta, members, outages, timers, spare, evicted, editions, irs, count, mailbox = unpack(KEYS)
local replica, format, key, counted, standing, caught_up, trouble_since, forget, horizon, surplus,
  linger, edition = unpack(ARGV)
-- With no beat for this long, the server or every replica was down.
local GAP = 1000
-- A replica has this long to deal with a timer, before another one gets it.
local CLAIM = 2000
-- A replica that has gone is listed for this long, and so is an IR that nothing names any more.
local LISTED = 120000
local BATCH, OUTAGES = 256, 16

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local its_format, its_key, last = unpack(redis.call('HMGET', meta, 'format', 'key', 'last'))
if its_format and its_format ~= format then
  return { { 'format', its_format } }
elseif its_key and its_key ~= key then
  return { { 'key' } }
end

local function note_outage(from)
  redis.call('ZADD', outages, now + 1, from .. ' ' .. now + 1)
  redis.call('ZREMRANGEBYRANK', outages, 0, -OUTAGES - 1)
end

local writes = redis.call('INCR', count)
if writes <= tonumber(counted) then
  writes = counted + 1
  redis.call('SET', count, writes)
  forget = 'yes'
end
if forget ~= '' then
  redis.call('HSET', meta, 'forgot', now + 1)
end
if not last then
  redis.call('HSET', meta, 'format', format, 'key', key, 'made', now)
elseif now - last > GAP then
  redis.call('HSET', meta, 'paused', last, 'resumed', now)
  note_outage(last)
end
if trouble_since ~= '' then
  note_outage(trouble_since)
end
redis.call('HSET', meta, 'last', now)
redis.call('HSET', members, replica, standing .. ' ' .. now .. ' ' .. caught_up)

local listed = {}
local resumed = redis.call('HGET', meta, 'resumed') or 0
local all = redis.call('HGETALL', members)
for index = 1, #all, 2 do
  if now - math.max(string.match(all[index + 1], ' (%d+)'), resumed) > LISTED then
    redis.call('HDEL', members, all[index])
  end
  table.insert(listed, all[index] .. ' ' .. all[index + 1])
end

local due = {}
if standing ~= 'left' then
  due = redis.call('ZRANGEBYSCORE', timers, '-inf', '(' .. horizon, 'LIMIT', 0, BATCH)
end
for _, id in ipairs(due) do
  redis.call('ZADD', timers, now + CLAIM, id)
end
local shed = {}
if tonumber(surplus) > 0 then
  shed = redis.call('ZRANGE', spare, 0, math.min(surplus, BATCH) - 1)
end

redis.call('ZADD', editions, 'GT', now, edition)
-- While timers are overdue, their sessions may name any of them.
if #due == 0 and horizon - now > -GAP * 2 then
  for _, unused in ipairs(redis.call('ZRANGEBYSCORE', editions, '-inf', now - LISTED)) do
    redis.call('ZREM', editions, unused)
    redis.call('HDEL', irs, unused)
  end
end

for index = 1, 9 do
  redis.call('PEXPIRE', KEYS[index], linger)
end
local numbers = { time[1], time[2], writes, redis.call('ZCARD', timers), redis.call('ZCARD', spare) }
for _, moment in ipairs(redis.call('HMGET', meta, 'made', 'forgot', 'paused', 'resumed')) do
  table.insert(numbers, moment or 0)
end
return {
  { 'ok', table.concat(numbers, ' ') },
  listed,
  redis.call('ZRANGE', outages, 0, -1),
  redis.call('HKEYS', irs),
  due,
  shed,
  redis.call('SPOP', mailbox, BATCH),
}
