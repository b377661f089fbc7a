"""The Lua that runs on the server. Each script works on one string, and so in one slot.

A part is a marker, a count of the keys that were new, and bits. Scripts on a part take the marker
as ARGV[1], and give nil when the string does not begin with it.
"""

from functools import cache

MARKER_BYTES = 56
HEADER_BYTES = 64

_OPEN = f"""
local call, part, pack, read, bor = redis.call, KEYS[1], struct.pack, struct.unpack, bit.bor
local header = call('GETRANGE', part, 0, {HEADER_BYTES - 1})
if header:sub(1, {MARKER_BYTES}) ~= ARGV[1] then return nil end
local count = read('<i8', header, {MARKER_BYTES + 1})
local function set_count(value) call('SETRANGE', part, {MARKER_BYTES}, pack('<i8', value)) end
"""

# The last byte is written first, since a string that grows gets spare room too.
_FILL = """
redis.call('SETRANGE', KEYS[1], ARGV[2] - 1, '\\0')
return redis.call('SETRANGE', KEYS[1], 0, ARGV[1])
"""

# These two take the string's size.
CREATE = f"if redis.call('EXISTS', KEYS[1]) == 1 then return 0 end {_FILL}".encode()
CLEAR = f"{_OPEN} call('DEL', part) {_FILL}".encode()

COUNT = f"{_OPEN} return count".encode()

# Takes the first and the last byte.
READ = f"{_OPEN} return call('GETRANGE', part, ARGV[2], ARGV[3])".encode()

# Takes the keys that an upload brings, and the limit. Gives 0 if there is no room for them.
RESERVE = f"""{_OPEN}
if tonumber(ARGV[2]) > 0 and count + ARGV[2] > tonumber(ARGV[3]) then return 0 end
set_count(count + ARGV[2])
return 1
""".encode()


def _union(block_bytes: int) -> str:
    """Lua that makes `new` of the block `old` and the one at `at` in `bits`. Its OR has 32 bits."""
    lanes = range(block_bytes // 4)
    mine, theirs = (",".join(f"{letter}{lane}" for lane in lanes) for letter in "ab")
    merged = ",".join(f"bor(a{lane},b{lane})" for lane in lanes)
    form = "<" + "i" * len(lanes)
    return f"""local {mine} = read('{form}', old)
    local {theirs} = read('{form}', bits, at)
    local new = pack('{form}', {merged})"""


@cache
def probe(block_bytes: int, probes: int) -> bytes:
    """Takes the text of `_native.probes.describe` and the part's limit, or -1 to add nothing.

    Gives the count, and a byte for each key before the first that does not fit: 1 if it was absent.
    """
    return f"""{_OPEN}
local bits, limit, at, answers, before = ARGV[2], tonumber(ARGV[3]), 1, {{}}, count
while at <= #bits do
  local absent = false
  for _ = 1, {probes} do
    local first, last, after = read('ss', bits, at + {block_bytes})
    local old = call('GETRANGE', part, first, last)
    {_union(block_bytes)}
    if new ~= old then
      absent = true
      if count < limit then call('SETRANGE', part, first, new) end
    end
    at = after
  end
  if absent and limit >= 0 then
    if count >= limit then break end
    count = count + 1
  end
  answers[#answers + 1] = absent and '\\1' or '\\0'
end
if count > before then set_count(count) end
return {{count, table.concat(answers)}}
""".encode()


@cache
def merge(block_bytes: int) -> bytes:
    """Takes a position, and whole blocks whose bits are to be set there."""
    return f"""{_OPEN}
local bits, blocks = ARGV[3], {{}}
local stored = call('GETRANGE', part, ARGV[2], ARGV[2] + #bits - 1)
if stored:match('^%z*()') <= #stored then
  for at = 1, #bits, {block_bytes} do
    local old = stored:sub(at, at + {block_bytes - 1})
    {_union(block_bytes)}
    blocks[#blocks + 1] = new
  end
  bits = table.concat(blocks)
end
return call('SETRANGE', part, ARGV[2], bits)
""".encode()
