"""The Lua for a part that is a list of layers. KEYS are its head and then its layers, oldest first.

A head's count is its revision. Scripts take the revision that the client knows as ARGV[2], and if
that is out of date they do nothing, and give the head.
"""

from functools import cache

from maybeset.integrations.redis.scripts import (
    HEADER_BYTES,
    MARKER_BYTES,
    OPEN,
    REQUIRE_COMPLETE,
    STAMP_BYTES,
)

# A head's JSON follows its stamp.
HEAD_TEXT_AT = HEADER_BYTES + STAMP_BYTES
# A layer has the marker, a count of its keys, and a count of those that a later layer took over.
LAYER_HEADER_BYTES = HEADER_BYTES + 8
BLOCK_BYTES = 64
# These are the sizes of fields that `describe_layers` in native/modules/probes.cpp writes.
_PICKS_BYTES, _RANGE_BYTES = 16, 24
# Reading this much of a layer takes the server about as long as the call that reads one block.
_BYTES_PER_CALL = 400

_LANES_FORM = "<" + "I" * 16

_CURRENT = f"{OPEN} if count ~= tonumber(ARGV[2]) then return call('GET', part) end"

# Takes the time at which the head's epoch ends, or '' for never, and the time now, or '' for the
# server's. Once the epoch is over, it gives the time alone.
_OPEN_LAYERS = f"""{_CURRENT}
if ARGV[3] ~= '' then
  local now = tonumber(ARGV[4])
  if not now then local time = call('TIME') now = time[1] + time[2] / 1e6 end
  if now >= tonumber(ARGV[3]) then return {{string.format('%.17g', now)}} end
end
local KEYS, last, held, moved = KEYS, #KEYS, {{}}, {{}}
for layer = 2, last do
  local header = call('GETRANGE', KEYS[layer], '0', '{LAYER_HEADER_BYTES - 1}')
  if header:sub(1, {MARKER_BYTES}) ~= ARGV[1] then return nil end
  held[layer], moved[layer] = read('<i8i8', header, {MARKER_BYTES + 1})
end
"""

COUNTS = f"{_OPEN_LAYERS} return {{{{unpack(held, 2, last)}}, {{unpack(moved, 2, last)}}}}".encode()

# Takes the head's new JSON, the size of a new layer or 0, and perhaps 'unstamp'. KEYS are the head,
# the layers that go, and last the new layer, if any. Gives the new head in a list. The head is
# removed before it is written, since a server that is out of memory then lets the script finish.
REPLACE = f"""{_CURRENT}
local size, stamp = tonumber(ARGV[4]), call('GETRANGE', part, {HEADER_BYTES}, {HEAD_TEXT_AT - 1})
for layer = 2, #KEYS - math.min(size, 1) do call('UNLINK', KEYS[layer]) end
if size > 0 then
  if call('EXISTS', KEYS[#KEYS]) == 1 then call('UNLINK', KEYS[#KEYS]) end
  call('SETRANGE', KEYS[#KEYS], size - 1, '\\0')
  call('SETRANGE', KEYS[#KEYS], 0, ARGV[1])
end
if ARGV[5] == 'unstamp' then stamp = (' '):rep({STAMP_BYTES}) end
local head = ARGV[1] .. pack('<i8', count + 1) .. stamp .. ARGV[3]
call('DEL', part)
call('SET', part, head)
return {{head}}
""".encode()


@cache
def probe(probes: int, *, adding: bool, renewing: bool, for_gate: bool) -> bytes:
    """Returns the script that tests or adds keys in a layered part.

    After the times, the script takes the text of `describe_layers` and the last layer's limit, or
    0. It gives the last layer's count, and a byte for each key before the first that does not fit
    there: 1 if it was absent. With `renewing`, an add also copies a key from an older layer to the
    last.
    """
    picks = ",".join(f"p{word},m{word}" for word in range(8))
    # Most layers that lack a key are passed after one or two of these, and with no call to `bit`.
    first_probe_holds = " and ".join(
        f"byte(old, at + p{w}) % (m{w} + m{w}) >= m{w}" for w in range(8)
    )
    stored_lanes, key_lanes = (",".join(f"{name}{lane}" for lane in range(16)) for name in "ab")
    # A lane of the key has one bit at most. Arithmetic sets it faster than a call to `bit` would.
    set_bits = " ".join(
        f"if b{n} > 0 and a{n} % (b{n} + b{n}) < b{n} then a{n}, changed = a{n} + b{n}, true end"
        for n in range(16)
    )
    ranges_at = _PICKS_BYTES + probes * BLOCK_BYTES
    layer_bytes = probes * _RANGE_BYTES
    search = f"""
  local {picks} = byte(bits, key_at, key_at + {_PICKS_BYTES - 1})
  for layer = last - {int(adding)}, 2, -1 do
    local old, at = whole[layer], 0
    if old then at = read('<I4', bits, key_at + offsets[layer] + {_RANGE_BYTES - 4})
    else
      local first, final = read('ss', bits, key_at + offsets[layer])
      old = call('GETRANGE', KEYS[layer], first, final)
    end
    if {first_probe_holds} and ({probes} == 1 or not lacks(layer, key_at, false)) then
      found = layer break
    end
  end"""
    add = """
  local fits = held[last] < limit
  if lacks(last, key_at, fits) then
    if not fits then break end
    held[last] = held[last] + 1
  else found = last end"""
    no_open_layer = "if limit == 0 then return {0, ''} end"
    if renewing and adding:
        body = f"""{add}
  if not found then {search}
    if found then moved[found], moves = moved[found] + 1, true end
  end"""
    else:
        body = f"{search} if not found then {add} end" if adding else search
    return f"""{_OPEN_LAYERS} {REQUIRE_COMPLETE if for_gate else ""}
local bits, limit, byte, answers, offsets = ARGV[5], tonumber(ARGV[6]), string.byte, {{}}, {{}}
local before, moves, answered = held[last], false, 0
{no_open_layer if adding else ""}
for layer = 2, last do offsets[layer] = {ranges_at} + (layer - 2) * {layer_bytes} end
local record_bytes, whole = {ranges_at} + (last - 1) * {layer_bytes}, {{}}
local keys = #bits / record_bytes
for layer = 2, keys > 8 and last - {int(adding)} or 0 do
  if call('STRLEN', KEYS[layer]) <= keys * {_BYTES_PER_CALL} then
    whole[layer] = call('GET', KEYS[layer])
  end
end
local function lacks(layer, key_at, write)
  local absent = false
  for probe = 0, {probes - 1} do
    local first, final = read('ss', bits, key_at + offsets[layer] + probe * {_RANGE_BYTES})
    local at = key_at + {_PICKS_BYTES} + probe * {BLOCK_BYTES}
    local old = call('GETRANGE', KEYS[layer], first, final)
    local {stored_lanes} = read('{_LANES_FORM}', old)
    local {key_lanes} = read('{_LANES_FORM}', bits, at)
    local changed = false
    {set_bits}
    if changed then
      absent = true
      if write then call('SETRANGE', KEYS[layer], first, pack('{_LANES_FORM}', {stored_lanes})) end
    end
  end
  return absent
end
for key_at = 1, #bits, record_bytes do
  local found {body}
  answered = answered + 1
  answers[answered] = found and '\\0' or '\\1'
end
if held[last] ~= before then
  for layer = moves and 2 or last, last do
    call('SETRANGE', KEYS[layer], {MARKER_BYTES}, pack('<i8i8', held[layer], moved[layer]))
  end
end
return {{held[last] or 0, table.concat(answers)}}
""".encode()
