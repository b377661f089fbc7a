"""The Lua for one owner's filter in a RedisFilterMap. docs/format.md describes the layout.

The filter is one string that says how it is laid out, so a client needs to know nothing about an
owner before a call, and the server grows the filter by itself.
"""

import struct
from functools import cache

MAGIC = b"maybeset map"
# The magic, the format's version, the probes for a key, the error rate, and the secret's check.
SIGNATURE = struct.Struct(f"<{len(MAGIC)}sBBd16s")
# The signature is followed by the number of keys that the last layer can still take.
HEADER_BYTES = SIGNATURE.size + 4
# The largest prime below 2**32.
PRIME = 4_294_967_291

# Takes the signature as ARGV[1]. If the key holds anything else, it gives a list with its start.
_OPEN = f"""
local call, key, read, pack = redis.call, KEYS[1], struct.unpack, struct.pack
local size = redis.pcall('STRLEN', key)
if type(size) == 'table' then return size.err:find('WRONGTYPE') and {{''}} or size end
local header = call('GETRANGE', key, '0', '{HEADER_BYTES - 1}')
if size > 0 and (size <= {HEADER_BYTES} or header:sub(1, {SIGNATURE.size}) ~= ARGV[1]) then
  return {{header}}
end
"""

# Takes the hashes as ARGV[2]. `starts` and `lengths` are each layer's, in bits.
_LAYERS = f"""
local hashes, starts, lengths, answers, at = ARGV[2], {{}}, {{}}, {{}}, {HEADER_BYTES}
while at + 4 < size do
  local bytes = read('<I4', call('GETRANGE', key, at, at + 3))
  if bytes == 0 then break end
  starts[#starts + 1], lengths[#starts + 1], at = 8 * (at + 4), 8 * bytes, at + 4 + bytes
end
if size > 0 and at ~= size then return {{header}} end
local a, b, c, d
local function position(layer, j)
  return starts[layer] + (((d * j + c) * j + b) * j + a) % {PRIME} % lengths[layer]
end
local function holds(layer)
  for j = 0, probes - 1 do
    if call('GETBIT', key, position(layer, j)) == 0 then return false end
  end
  return true
end
local function any_holds(last)
  for layer = last, 1, -1 do if holds(layer) then return true end end
  return false
end
"""

# Gives the start of the value if it is not an owner's filter. Otherwise it removes the key.
DELETE = f"""
local start = redis.pcall('GETRANGE', KEYS[1], 0, {len(MAGIC) - 1})
if type(start) == 'table' then return start.err:find('WRONGTYPE') and {{''}} or start end
if start ~= '' and start ~= '{MAGIC.decode()}' then return {{start}} end
return redis.call('UNLINK', KEYS[1])
""".encode()


@cache
def test(probes: int) -> bytes:
    """Returns the script that tests keys in an owner's filter.

    Up to the size in ARGV[3], the script gives 0 and the whole string, for the client to test. Past
    that size it gives 1 and a byte for each key, which is 1 if the key is absent.
    """
    return f"""local probes = {probes} {_OPEN}
if size <= tonumber(ARGV[3]) then return {{0, call('GET', key) or ''}} end
{_LAYERS}
for i = 1, #hashes / 16 do
  a, b, c, d = read('<I4I4I4I4', hashes, 16 * i - 15)
  answers[i] = any_holds(#starts) and '\\0' or '\\1'
end
return {{1, table.concat(answers)}}
""".encode()


@cache
def add(probes: int) -> bytes:
    """Returns the script that adds keys to an owner's filter.

    The script takes each layer's capacity and bytes as ARGV[3], and the ttl in milliseconds, or 0.
    It gives 1, and a byte for each key before the first that does not fit, which is 1 if it is new.
    """
    # A string that is extended in place gets as much again of spare room, up to a megabyte. So a
    # small one is written anew.
    return f"""local probes = {probes} {_OPEN} {_LAYERS}
local room = size > 0 and read('<I4', header, {SIGNATURE.size + 1}) or 0
local room_before, size_before = room, size
local function grow()
  local layer, bytes = #starts + 1
  if 8 * layer > #ARGV[3] then return false end
  room, bytes = read('<I4I4', ARGV[3], 8 * layer - 7)
  if size < 2 ^ 20 then
    local old = size > 0 and call('GET', key) or ARGV[1] .. pack('<I4', 0)
    call('SET', key, old .. pack('<I4', bytes) .. string.rep('\\0', bytes), 'KEEPTTL')
    size = #old
  else
    call('SETRANGE', key, size + 3 + bytes, '\\0')
    call('SETRANGE', key, size, pack('<I4', bytes))
  end
  starts[layer], lengths[layer], size = 8 * (size + 4), 8 * bytes, size + 4 + bytes
  return true
end
for i = 1, #hashes / 16 do
  a, b, c, d = read('<I4I4I4I4', hashes, 16 * i - 15)
  local new = false
  if not any_holds(room > 0 and #starts - 1 or #starts) then
    if room == 0 and not grow() then break end
    for j = 0, probes - 1 do
      if call('SETBIT', key, position(#starts, j), '1') == 0 then new = true end
    end
  end
  if new then room = room - 1 end
  answers[i] = new and '\\1' or '\\0'
end
if room ~= room_before or size ~= size_before then
  call('SETRANGE', key, '{SIGNATURE.size}', pack('<I4', room))
end
if ARGV[4] ~= '0' then call('PEXPIRE', key, ARGV[4]) end
return {{1, table.concat(answers)}}
""".encode()
