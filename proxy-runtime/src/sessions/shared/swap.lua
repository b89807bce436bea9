-- Replaces a session if it is still the version that the replica last saw.
-- Times are in milliseconds. A version is the start of a value: its format and its nonce.
local session, timers, spare, evicted, editions, turn, count = unpack(KEYS, 1, 7)
local id, replica, counted, expected, wants_turn, value, deadline, wakeup, linger, spare_since,
  edition, evictions = unpack(ARGV)

if tonumber(redis.call('GET', count) or 0) < tonumber(counted) then
  return { { 'forgotten' } }
end
-- A replica that has lost a race gets the next turn, or it could lose every one.
local holder = redis.call('GET', turn)
if holder == replica then
  redis.call('DEL', turn)
elseif holder and value then
  return { { 'busy' } }
end
local found = redis.call('GETRANGE', session, 0, 24)
-- A timer with no session is left when the server drops a key for want of memory.
if found == '' and (redis.call('ZSCORE', evicted, id) or redis.call('ZSCORE', timers, id)) then
  found = 'evicted'
end
if found ~= expected then
  if wants_turn ~= '' then
    redis.call('SET', turn, replica, 'NX', 'PX', 250)
  end
  return { { 'differs', redis.call('GET', session) or found } }
end
if not value then
  return { { 'same' } }
end

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
-- The replica has given up on this write, and may have told its client so.
if now > tonumber(deadline) then
  return { { 'late' } }
end

local function add(key, ...)
  redis.call('ZADD', key, ...)
  redis.call('PEXPIRE', key, linger)
end

-- First, since a server that is out of memory refuses only a script's first write.
local writes = redis.call('INCR', count)
if value == '' then
  redis.call('DEL', session)
  redis.call('ZREM', timers, id)
else
  redis.call('SET', session, value, 'PX', math.max(wakeup - now, 0) + linger)
  add(timers, wakeup, id)
end
if spare_since == '' then
  redis.call('ZREM', spare, id)
else
  add(spare, 'NX', spare_since, id)
end
if edition ~= '' then
  add(editions, 'GT', wakeup, edition)
end
if evictions ~= '' then
  add(evicted, now, id)
  redis.call('ZREMRANGEBYRANK', evicted, 0, -evictions - 1)
end
for mailbox = 8, #KEYS do
  redis.call('SADD', KEYS[mailbox], id)
  redis.call('PEXPIRE', KEYS[mailbox], 60000)
end
return { { 'written', tostring(writes) } }
