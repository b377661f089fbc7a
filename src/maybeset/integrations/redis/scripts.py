"""The Lua that runs on the server. Each script works on one part, and so in one slot.

A part begins with a marker and a count. Scripts on a part take the marker as ARGV[1], and give nil
when the string does not begin with it.
"""

from functools import cache

MARKER_BYTES = 56
HEADER_BYTES = 64
# A fill's stamp is 16 characters that identify the server, then the fill's token or COMPLETE.
COMPLETE = "complete".ljust(16)
STAMP_BYTES = 32

OPEN = f"""
local call, part, pack, read, bor = redis.call, KEYS[1], struct.pack, struct.unpack, bit.bor
local header = call('GETRANGE', part, 0, {HEADER_BYTES - 1})
if header:sub(1, {MARKER_BYTES}) ~= ARGV[1] then return nil end
local count = read('<i8', header, {MARKER_BYTES + 1})
local function set_count(value) call('SETRANGE', part, {MARKER_BYTES}, pack('<i8', value)) end
"""

# Takes the stamp's position as the last argument. A server may lack the latest adds if it has
# restarted, which changes its run id, or has been a replica, which changes its replication id. A
# replica itself may lag. `server` is nil if INFO is refused or does not give all three facts.
_READ_STAMP = f"""
local function field(text, name)
  local _, last = text:find(name, 1, true)
  return last and text:match('^%w+', last + 1)
end
local about, replication = redis.pcall('INFO', 'server'), redis.pcall('INFO', 'replication')
local server
if type(about) == 'string' and type(replication) == 'string' then
  local run, role = field(about, 'run_id:'), field(replication, 'role:')
  local history = field(replication, 'master_replid:')
  server = run and role and history and redis.sha1hex(run .. role .. history):sub(1, 16)
end
local stamp_at = ARGV[#ARGV]
local stamp = call('GETRANGE', part, stamp_at, stamp_at + {STAMP_BYTES - 1})
"""
_IF_INCOMPLETE = f"if not server or stamp ~= server .. '{COMPLETE}' then return 0 end"
# What a probe for a gate does first. It gives 0 if the part is not known to be complete.
REQUIRE_COMPLETE = f"{_READ_STAMP} {_IF_INCOMPLETE}"

UNIDENTIFIED = -1
IS_COMPLETE = f"""{OPEN} {_READ_STAMP}
if not server then return {UNIDENTIFIED} end
{_IF_INCOMPLETE} return 1
""".encode()
UNSTAMP = f"{OPEN} return call('SETRANGE', part, ARGV[2], (' '):rep({STAMP_BYTES}))".encode()
# These two take a fill's token.
BEGIN_FILL = f"""{OPEN} {_READ_STAMP}
return server and call('SETRANGE', part, stamp_at, server .. ARGV[2]) or 0
""".encode()
FINISH_FILL = f"""{OPEN} {_READ_STAMP}
if not server or stamp ~= server .. ARGV[2] then return 0 end
return call('SETRANGE', part, stamp_at, server .. '{COMPLETE}')
""".encode()

# These change a string only if it is ARGV[1]. They take the new value, or milliseconds.
_IF_EQUAL = "if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end"
DELETE_IF = f"{_IF_EQUAL} return redis.call('DEL', KEYS[1])".encode()
EXPIRE_IF = f"{_IF_EQUAL} return redis.call('PEXPIRE', KEYS[1], ARGV[2])".encode()
SET_IF = f"{_IF_EQUAL} redis.call('SET', KEYS[1], ARGV[2], 'KEEPTTL') return 1".encode()

# A string begins with its marker, and a part of an exact set, which is a hash, has it in a field.
_MARKER_OF = f"""
local function marker_of(key)
  local marker = redis.pcall('GETRANGE', key, 0, {MARKER_BYTES - 1})
  if type(marker) ~= 'string' then marker = redis.pcall('HGET', key, 'marker') end
  return type(marker) == 'string' and marker or ''
end"""

# Gives what stands in the place of the key's marker, or nil if there is no such key.
PEEK = f"""{_MARKER_OF}
if redis.call('EXISTS', KEYS[1]) == 0 then return nil end
return marker_of(KEYS[1])
""".encode()

# Removes those of the keys whose markers begin with ARGV[1], which may be empty. Gives how many.
REMOVE = f"""{_MARKER_OF}
local removed = 0
for _, key in ipairs(KEYS) do
  if ARGV[1] == '' or marker_of(key):sub(1, #ARGV[1]) == ARGV[1] then
    removed = removed + redis.call('UNLINK', key)
  end
end
return removed
""".encode()

# The last byte is written first, since a string that grows gets spare room too.
_ALLOCATE = """
redis.call('SETRANGE', KEYS[1], ARGV[2] - 1, '\\0')
return redis.call('SETRANGE', KEYS[1], 0, ARGV[1])
"""

# These two take the string's size.
CREATE = f"if redis.call('EXISTS', KEYS[1]) == 1 then return 0 end {_ALLOCATE}".encode()
CLEAR = f"{OPEN} call('DEL', part) {_ALLOCATE}".encode()

COUNT = f"{OPEN} return count".encode()

# Takes the first and the last byte.
READ = f"{OPEN} return call('GETRANGE', part, ARGV[2], ARGV[3])".encode()

# Takes the keys that an upload brings, and the limit. Gives 0 if there is no room for them.
RESERVE = f"""{OPEN}
if tonumber(ARGV[2]) > 0 and count + ARGV[2] > tonumber(ARGV[3]) then return 0 end
set_count(count + ARGV[2])
return 1
""".encode()


def union(block_bytes: int) -> str:
    """Returns Lua that sets `new` to the OR of the block `old` and the block at `at` in `bits`.

    Lua's OR has 32 bits, so the blocks are unpacked into lanes of that width.
    """
    lanes = range(block_bytes // 4)
    mine, theirs = (",".join(f"{letter}{lane}" for lane in lanes) for letter in "ab")
    merged = ",".join(f"bor(a{lane},b{lane})" for lane in lanes)
    form = "<" + "i" * len(lanes)
    return f"""local {mine} = read('{form}', old)
    local {theirs} = read('{form}', bits, at)
    local new = pack('{form}', {merged})"""


@cache
def probe(block_bytes: int, probes: int, for_gate: bool) -> bytes:
    """Returns the script that tests or adds keys in a part of a fixed filter.

    The script takes the text of `_native.probes.describe` and the part's limit, or -1 to add
    nothing. It gives the count, and a byte for each key before the first that does not fit: 1 if it
    was absent.
    """
    return f"""{OPEN} {REQUIRE_COMPLETE if for_gate else ""}
local bits, limit, at, answers, before = ARGV[2], tonumber(ARGV[3]), 1, {{}}, count
while at <= #bits do
  local absent = false
  for _ = 1, {probes} do
    local first, last, after = read('ss', bits, at + {block_bytes})
    local old = call('GETRANGE', part, first, last)
    {union(block_bytes)}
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
    """Returns a script that takes an offset and whole blocks, and ORs those into the part there."""
    return f"""{OPEN}
local bits, blocks = ARGV[3], {{}}
local stored = call('GETRANGE', part, ARGV[2], ARGV[2] + #bits - 1)
if stored:match('^%z*()') <= #stored then
  for at = 1, #bits, {block_bytes} do
    local old = stored:sub(at, at + {block_bytes - 1})
    {union(block_bytes)}
    blocks[#blocks + 1] = new
  end
  bits = table.concat(blocks)
end
return call('SETRANGE', part, ARGV[2], bits)
""".encode()
