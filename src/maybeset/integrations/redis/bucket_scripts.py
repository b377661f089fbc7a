"""The Lua for one part of a RedisSeenSet. docs/format.md describes the layout.

A part is one Redis hash, so it is evicted or moved whole, and a script names every key that it
uses. Its fields are buckets of packed entries. It grows by linear hashing: whenever the buckets
hold too much on average, the next one in turn is split, so no call rehashes the whole part.

Every script takes the part's marker as ARGV[1], and gives nil if the part does not have it.
"""

DIGEST_BYTES = 12
TOKEN_BYTES = 12
# A claim's id is its block's token followed by a 4-byte round number.
_CLAIM_ID_BYTES = TOKEN_BYTES + 4
# In a set with a ttl, the digest is followed by the millisecond of its last add.
_TIME_BYTES = 6
# Redis spends about 60 bytes on a field. Larger buckets share that, but each add copies its bucket.
# Entries with a time are half as large again, so their buckets are fuller to stay under 25 bytes.
_BUCKET_ENTRIES, _TIMED_BUCKET_ENTRIES = 12, 20

# The answer for each key is one of these bytes.
PRESENT, ABSENT, HELD = 0, 1, 2

_INITIALIZE = """
return redis.call('HSET', KEYS[1], 'marker', ARGV[1], 'buckets', 1, 'count', 0, 'sweep', 0)
"""

_OPEN = """
local call, part, pack, read = redis.call, KEYS[1], struct.pack, struct.unpack
local sub, find, concat = string.sub, string.find, table.concat
local head = redis.pcall('HMGET', part, 'marker', 'buckets', 'count', 'sweep')
if head.err and not find(head.err, 'WRONGTYPE') then return head end
if head[1] ~= ARGV[1] then return nil end
local function milliseconds()
  local time = call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end
"""

# Takes the ttl in milliseconds, or 0, as ARGV[2]. `changed` holds buckets that are yet to be saved.
_BUCKETS = f"""{_OPEN}
local buckets, count, sweep = tonumber(head[2]), tonumber(head[3]), tonumber(head[4])
local ttl, width, now, changed = tonumber(ARGV[2]), {DIGEST_BYTES}, 0, {{}}
if ttl > 0 then width, now = width + {_TIME_BYTES}, milliseconds() end
local span = 2 ^ (select(2, math.frexp(buckets)) - 1)
local function expired(bucket, at)
  return read('<I{_TIME_BYTES}', bucket, at + {DIGEST_BYTES}) + ttl < now
end
"""

# Takes the digests as ARGV[3]. `locate(i)` gives digest i's bucket, and its position there or nil.
_LOCATE = f"""
local batch, digests, fields, answers = ARGV[3], {{}}, {{}}, {{}}
for i = 1, #batch / {DIGEST_BYTES} do
  local digest = sub(batch, (i - 1) * {DIGEST_BYTES} + 1, i * {DIGEST_BYTES})
  local number = read('<I4', digest) % (2 * span)
  digests[i], fields[i] = digest, pack('<I4', number < buckets and number or number - span)
end
local fetched = call('HMGET', part, unpack(fields))
local function locate(i)
  local bucket, at = changed[fields[i]] or fetched[i] or '', 0
  repeat at = find(bucket, digests[i], at + 1, true) until not at or at % width == 1
  return bucket, at
end
"""

_SAVE = """
local written, n = {'buckets', buckets, 'count', count, 'sweep', sweep}, 6
local emptied = {}
for field, bucket in pairs(changed) do
  if bucket == '' then emptied[#emptied + 1] = field
  else written[n + 1], written[n + 2], n = field, bucket, n + 2 end
end
call('HSET', part, unpack(written))
if #emptied > 0 then call('HDEL', part, unpack(emptied)) end
"""

# A bucket's entries are in the order of their last adds, so the expired ones come first.
_DROP_EXPIRED = """
local function drop_expired(number)
  local field, at = pack('<I4', number), 1
  local bucket = changed[field] or call('HGET', part, field) or ''
  while at < #bucket and expired(bucket, at) do at = at + width end
  if at > 1 then changed[field], count = sub(bucket, at), count - (at - 1) / width end
end
"""

_ANSWER = f"""
for i = 1, #digests do
  local bucket, at = locate(i)
  answers[i] = (not at or ttl > 0 and expired(bucket, at)) and '\\{ABSENT}' or '\\{PRESENT}'
end
"""

# With a ttl, each two keys pay for a look at one bucket. That keeps expired entries under a tenth.
_ADD = f"""{_DROP_EXPIRED}
local added_at = ttl > 0 and pack('<I{_TIME_BYTES}', now) or ''
for i = 1, #digests do
  local bucket, at = locate(i)
  if not at then
    changed[fields[i]], count = bucket .. digests[i] .. added_at, count + 1
    answers[i] = '\\{ABSENT}'
  elseif ttl > 0 then
    changed[fields[i]] = sub(bucket, 1, at - 1) .. sub(bucket, at + width) .. digests[i] .. added_at
    answers[i] = expired(bucket, at) and '\\{ABSENT}' or '\\{PRESENT}'
  else answers[i] = '\\{PRESENT}' end
end
for _ = 1, ttl > 0 and math.min(math.ceil(#digests / 2), buckets) or 0 do
  drop_expired(sweep)
  sweep = (sweep + 1) % buckets
end
while count > buckets * (ttl > 0 and {_TIMED_BUCKET_ENTRIES} or {_BUCKET_ENTRIES}) do
  local field, stay, move = pack('<I4', buckets - span), {{}}, {{}}
  local bucket = changed[field] or call('HGET', part, field) or ''
  for at = 1, #bucket, width do
    local half = read('<I4', bucket, at) % (2 * span) < span and stay or move
    half[#half + 1] = sub(bucket, at, at + width - 1)
  end
  changed[field], changed[pack('<I4', buckets)] = concat(stay), concat(move)
  buckets = buckets + 1
  if buckets == 2 * span then span = buckets end
end
if next(changed) then {_SAVE} end
"""

# A server that is out of memory refuses a script's HSET unless the script has already written.
# Deleting a field that never exists counts, so scripts that take no more memory begin with this.
_ALLOW_WRITES = "call('HDEL', part, '')"

# `end_claims` ends each claim for which `ends(id, deadline)` is true, and says if there was one.
_LEASES = f"""
local leases = call('HGET', part, 'leases') or ''
local lease_form, lease_bytes = '<c{_CLAIM_ID_BYTES}I{_TIME_BYTES}', {_CLAIM_ID_BYTES + _TIME_BYTES}
local function end_claims(ends)
  local kept = {{}}
  for at = 1, #leases, lease_bytes do
    local id, deadline = read(lease_form, leases, at)
    if ends(id, deadline) then
      local held, gone = call('HGET', part, id), {{id}}
      for from = 1, #held, {DIGEST_BYTES} do
        gone[#gone + 1] = sub(held, from, from + {DIGEST_BYTES - 1})
      end
      call('HDEL', part, unpack(gone))
    else kept[#kept + 1] = sub(leases, at, at + lease_bytes - 1) end
  end
  if #kept * lease_bytes == #leases then return false end
  leases = concat(kept)
  call('HSET', part, 'leases', leases)
  return true
end
"""

CREATE = f"if redis.call('EXISTS', KEYS[1]) == 1 then return 0 end {_INITIALIZE}".encode()
CLEAR = f"{_OPEN} call('UNLINK', part) {_INITIALIZE}".encode()
COUNT = f"{_OPEN} return tonumber(head[3])".encode()

# Takes the ttl and a range of buckets, and removes their expired entries. Gives the part's buckets.
SWEEP = f"""{_BUCKETS} {_DROP_EXPIRED}
for number = tonumber(ARGV[3]), math.min(ARGV[4], buckets) - 1 do drop_expired(number) end
if next(changed) then {_ALLOW_WRITES} {_SAVE} end
return buckets
""".encode()

# These three take the ttl and the digests, and give an answer for each, from before the change.
TEST = f"{_BUCKETS} {_LOCATE} {_ANSWER} return concat(answers)".encode()
ADD = f"{_BUCKETS} {_LOCATE} {_ADD} return concat(answers)".encode()
DISCARD = f"""{_BUCKETS} {_LOCATE}
for i = 1, #digests do
  local bucket, at = locate(i)
  answers[i] = (not at or ttl > 0 and expired(bucket, at)) and '\\{ABSENT}' or '\\{PRESENT}'
  if at then
    changed[fields[i]], count = sub(bucket, 1, at - 1) .. sub(bucket, at + width), count - 1
  end
end
if next(changed) then {_ALLOW_WRITES} {_SAVE} end
return concat(answers)
""".encode()

# Takes the ttl, distinct digests, a claim's id and its lease in milliseconds. It claims all the
# absent digests, or none of them if one is HELD. With a lease of 0 it only answers.
CLAIM = f"""{_BUCKETS} {_LOCATE} {_ANSWER} {_LEASES}
local time, lease = milliseconds(), tonumber(ARGV[5])
end_claims(function(_, deadline) return deadline < time end)
local held, wanted, written = call('HMGET', part, unpack(digests)), {{}}, {{}}
for i = 1, #digests do
  if answers[i] == '\\{ABSENT}' then
    if held[i] then answers[i], lease = '\\{HELD}', 0 end
    local n = #wanted + 1
    wanted[n], written[2 * n - 1], written[2 * n] = digests[i], digests[i], ''
  end
end
if lease > 0 and #wanted > 0 then
  leases = leases .. pack(lease_form, ARGV[4], time + lease)
  call('HSET', part, 'leases', leases, ARGV[4], concat(wanted), unpack(written))
end
return concat(answers)
""".encode()

# Takes the ttl, the claimed digests and the claim's id. It ends the claim and adds the digests in
# one step. Gives 0 if the claim had already ended.
MARK = f"""{_BUCKETS} {_LOCATE} {_LEASES} {_ALLOW_WRITES}
local was_held = end_claims(function(id) return id == ARGV[4] end)
{_ADD}
return was_held and 1 or 0
""".encode()

# Takes a claim's id.
RELEASE = f"{_OPEN} {_LEASES} end_claims(function(id) return id == ARGV[2] end) return 1".encode()

# Takes a token and a lease in milliseconds, and starts that lease anew for the token's claims.
RENEW = f"""{_OPEN} {_LEASES}
local renewed, until_then = {{}}, milliseconds() + ARGV[3]
for at = 1, #leases, lease_bytes do
  local id, deadline = read(lease_form, leases, at)
  if sub(id, 1, {TOKEN_BYTES}) == ARGV[2] then deadline = until_then end
  renewed[#renewed + 1] = pack(lease_form, id, deadline)
end
{_ALLOW_WRITES}
return call('HSET', part, 'leases', concat(renewed))
""".encode()
