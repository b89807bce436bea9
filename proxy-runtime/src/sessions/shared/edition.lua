-- Stores the IR of an edition if one is given, and fetches it otherwise.
local irs, editions = unpack(KEYS)
local edition, ir, linger = unpack(ARGV)
if not ir then
  return { { redis.call('HGET', irs, edition) or '' } }
end
redis.call('HSET', irs, edition, ir)
redis.call('ZADD', editions, 'GT', redis.call('TIME')[1] * 1000, edition)
redis.call('PEXPIRE', irs, linger)
redis.call('PEXPIRE', editions, linger)
return {}
