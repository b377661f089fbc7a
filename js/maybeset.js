// Reads maybeset's blocklists and its Bloom, scalable, classic and fuse filters, and answers as the
// Python library does. docs/format.md specifies the files. MIT licence.

/** The bytes are not a whole maybeset file. */
export class CorruptFileError extends Error {
  name = "CorruptFileError";
}

/** The file is whole, but this module cannot read it. */
export class IncompatibleError extends Error {
  name = "IncompatibleError";
}

/** What `match` gives for text that is no URL, domain or address. Such text is blocked. */
export const UNPARSABLE = "(unparsable)";

// ---- 64-bit words ----
// BigInt allocates at every step. So a word is the index of its two halves in one array, and each
// operation overwrites and returns its first operand.

const { imul } = Math;
const HALF = 2 ** 32;
const halves = new Int32Array(128);
let halvesUsed = 0;

function word(value = 0n) {
  halvesUsed += 2;
  return set(halvesUsed - 2, Number(value & 0xffffffffn), Number(value >> 32n));
}

function set(x, lower, upper) {
  halves[x] = lower;
  halves[x + 1] = upper;
  return x;
}

function addHalves(x, lower, upper) {
  const old = halves[x], sum = (old + lower) | 0;
  return set(x, sum, halves[x + 1] + upper + (((old & lower) | ((old | lower) & ~sum)) >>> 31));
}

const setNumber = (x, number) => set(x, number, number / HALF);
const copy = (x, y) => set(x, halves[y], halves[y + 1]);
const read = (x, view, at) => set(x, view.getInt32(at, true), view.getInt32(at + 4, true));
const add = (x, y) => addHalves(x, halves[y], halves[y + 1]);
const xor = (x, y) => set(x, halves[x] ^ halves[y], halves[x + 1] ^ halves[y + 1]);
const negate = (x) => addHalves(set(x, ~halves[x], ~halves[x + 1]), 1, 0);

/** x ^= y >> bits, for 1 to 63 bits. */
function xorShifted(x, y, bits) {
  const lower = halves[y], upper = halves[y + 1];
  halves[x] ^= bits < 32 ? (lower >>> bits) | (upper << (32 - bits)) : upper >>> (bits - 32);
  if (bits < 32) halves[x + 1] ^= upper >>> bits;
  return x;
}

const xorShift = (x, bits) => xorShifted(x, x, bits);

/** The upper half of a * b. The double is off by 2^11 at most, which the rounding removes. */
const upperHalf = (a, b) => (((a >>> 0) * (b >>> 0) - (imul(a, b) >>> 0)) / HALF + 0.5) >>> 0;

function times(x, y) {
  const a = halves[x], b = halves[y];
  return set(x, imul(a, b), upperHalf(a, b) + imul(a, halves[y + 1]) + imul(halves[x + 1], b));
}

/** Also puts the upper word of the 128-bit product into `upper`. */
function timesWide(x, y, upper) {
  const a = halves[x], b = halves[x + 1], c = halves[y], d = halves[y + 1];
  const second = upperHalf(a, c) + (imul(a, d) >>> 0) + (imul(b, c) >>> 0);
  const third = upperHalf(a, d) + upperHalf(b, c) + (imul(b, d) >>> 0) + ((second / HALF) | 0);
  set(upper, third, upperHalf(b, d) + ((third / HALF) | 0));
  return set(x, imul(a, c), second);
}

// The latest hash is (low, high). The other three hold a value within one function.
const low = word(), high = word(), left = word(), right = word(), spare = word();

const GOLDEN = word(0x9e3779b97f4a7c15n);
const MIX_1 = word(0xbf58476d1ce4e5b9n), MIX_2 = word(0x94d049bb133111ebn);

const mix = (x) => xorShift(times(xorShift(times(xorShift(x, 30), MIX_1), 27), MIX_2), 31);
const fold = (x, y) => xor(timesWide(x, y, spare), spare);

/** A number below `count`. It leaves x as it is. */
function scale(x, count) {
  timesWide(setNumber(spare, count), x, right);
  return (halves[right] >>> 0) + halves[right + 1] * HALF;
}

// ---- XXH3, by Yann Collet ----
// The seed is 0 or 1. Adding it to a word of the secret never carries into the upper half.

const PRIME_1 = word(0x9e3779b185ebca87n), PRIME_2 = word(0xc2b2ae3d27d4eb4fn);
const PRIME_3 = word(0x165667b19e3779f9n), PRIME_4 = word(0x85ebca77c2b2ae63n);
const PRIME_5 = word(0x27d4eb2f165667c5n), SMALL_1 = word(0x9e3779b1n);
const SMALL_2 = word(0x85ebca77n), SMALL_3 = word(0xc2b2ae3dn);
const FINISH_1 = word(0x165667919e3779f9n), FINISH_2 = word(0x9fb21c651e98df25n);
const LANE_STARTS = [SMALL_3, PRIME_1, PRIME_2, PRIME_3, PRIME_4, SMALL_2, PRIME_5, SMALL_1];
const lanes = LANE_STARTS.map(() => word())[0]; // The first of eight in a row.

const viewOf = (bytes) => new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength);
const SECRET_BYTES = `
  b8fe6c3923a44bbe7c01812cf721ad1cded46de9839097db7240a4a4b7b3671fcb79e64eccc0e578825ad07dccff7221
  b8084674f743248ee03590e6813a264c3c2852bb91c300cb88d0658b1b532ea371644897a20df94e3819ef46a9deacd8
  a8fa763fe39c343ff9dcbbc7c70b4f1d8a51e04bcdb45931c89f7ec9d9787364eac5ac8334d3ebc3c581a0fffa1363eb
  170ddd51b7f0da49d316552629d4689e2b16be587d47a1fc8ff8b8d17ad031ce45cb3a8f95160428afd7fbcabb4b407e
`.match(/\w\w/g).map((digits) => parseInt(digits, 16));
const SECRET = viewOf(Uint8Array.from(SECRET_BYTES));
const SEEDED_SECRET = viewOf(
  Uint8Array.from(SECRET_BYTES, (byte, at) => (at % 8 ? byte : at % 16 ? byte - 1 : byte + 1)),
);

const avalanche = (x) => xorShift(times(xorShift(x, 37), FINISH_1), 32);
const avalancheFully = (x) =>
  xorShift(times(xorShift(times(xorShift(x, 33), PRIME_2), 29), PRIME_3), 32);
const secretPair = (x, at, seed) =>
  addHalves(xor(read(x, SECRET, at), read(spare, SECRET, at + 8)), seed, seed >> 1);
const swapped = (half) =>
  (half << 24) | ((half & 0xff00) << 8) | ((half >>> 8) & 0xff00) | (half >>> 24);

function hashUpTo3(data, start, size, seed) {
  if (size) {
    const byte = (at) => data.getUint8(start + at), half = (at) => SECRET.getInt32(at, true);
    const packed = (byte(0) << 16) | (byte(size >> 1) << 24) | byte(size - 1) | (size << 8);
    const turned = (swapped(packed) << 13) | (swapped(packed) >>> 19);
    set(low, packed ^ ((half(0) ^ half(4)) + seed), 0);
    set(high, turned ^ ((half(8) ^ half(12)) - seed), 0);
  } else {
    halves[secretPair(low, 64, 0)] ^= seed;
    halves[secretPair(high, 80, 0)] ^= seed;
  }
  avalancheFully(low);
  avalancheFully(high);
}

function hashUpTo8(data, start, size, seed) {
  set(low, data.getInt32(start, true), data.getInt32(start + size - 4, true));
  xor(low, addHalves(secretPair(left, 16, seed), 0, seed << 24));
  timesWide(low, addHalves(copy(left, PRIME_1), 4 * size, 0), high);
  xorShifted(low, add(add(high, low), low), 3);
  xorShift(times(xorShift(low, 35), FINISH_2), 28);
  avalanche(high);
}

function hashUpTo16(data, start, size, seed) {
  read(right, data, start + size - 8);
  timesWide(xor(xor(read(low, data, start), right), secretPair(left, 32, -seed)), PRIME_1, high);
  addHalves(low, 0, (size - 1) << 22);
  addHalves(high, 0, halves[xor(right, secretPair(left, 48, seed)) + 1]);
  add(high, times(set(right, halves[right], 0), SMALL_2));
  xor(low, set(left, swapped(halves[high + 1]), swapped(halves[high])));
  avalanche(timesWide(low, PRIME_2, left));
  avalanche(add(times(high, PRIME_2), left));
}

function absorb16(sum, data, at, secretAt, seed) {
  for (let i = 0; i < 2; i++, at += 8, secretAt += 8, seed = -seed | 0) {
    const lower = data.getInt32(at, true) ^ (SECRET.getInt32(secretAt, true) + seed);
    set(i ? right : left, lower, data.getInt32(at + 4, true) ^ SECRET.getInt32(secretAt + 4, true));
  }
  return add(sum, fold(left, right));
}

function absorb32(data, first, second, secretAt, seed) {
  absorb16(low, data, first, secretAt, seed);
  xor(low, add(read(left, data, second), read(right, data, second + 8)));
  absorb16(high, data, second, secretAt + 16, seed);
  xor(high, add(read(left, data, first), read(right, data, first + 8)));
}

function hashUpTo240(data, start, size, seed) {
  const end = start + size;
  times(set(low, size, 0), PRIME_1);
  set(high, 0, 0);
  if (size <= 128) {
    for (let at = 16 * ((size - 1) >> 5); at >= 0; at -= 16) {
      absorb32(data, start + at, end - 16 - at, 2 * at, seed);
    }
  } else {
    for (let at = 0; at + 32 <= size; at += 32) {
      absorb32(data, start + at, start + at + 16, at < 128 ? at : at - 125, seed);
      if (at === 96) avalanche(low), avalanche(high);
    }
    absorb32(data, end - 16, end - 32, 103, -seed | 0);
  }
  add(times(copy(left, low), PRIME_1), times(set(right, size - seed, 0), PRIME_2));
  avalanche(add(low, high));
  negate(avalanche(add(times(high, PRIME_4), left)));
}

function absorbStripe(data, at, secret, secretAt) {
  for (let i = 0; i < 16; i += 2, at += 8, secretAt += 8) {
    const lower = data.getInt32(at, true), upper = data.getInt32(at + 4, true);
    const a = lower ^ secret.getInt32(secretAt, true);
    const b = upper ^ secret.getInt32(secretAt + 4, true);
    addHalves(lanes + (i ^ 2), lower, upper);
    addHalves(lanes + i, imul(a, b), upperHalf(a, b) | 0);
  }
}

function mergeLanes(sum, secret, secretAt) {
  for (let i = 0; i < 16; i += 4) {
    xor(read(left, secret, secretAt + 4 * i), lanes + i);
    add(sum, fold(left, xor(read(right, secret, secretAt + 4 * i + 8), lanes + i + 2)));
  }
  avalanche(sum);
}

function hashLong(data, start, size, seed) {
  const secret = seed ? SEEDED_SECRET : SECRET, last = start + size - 64;
  LANE_STARTS.forEach((value, i) => copy(lanes + 2 * i, value));
  for (let at = start, stripe = 0; at < last; at += 64, stripe = (stripe + 1) % 16) {
    absorbStripe(data, at, secret, 8 * stripe);
    for (let i = 0; stripe === 15 && i < 16; i += 2) {
      times(xor(xorShift(lanes + i, 47), read(left, secret, 128 + 4 * i)), SMALL_1);
    }
  }
  absorbStripe(data, last, secret, 121);
  mergeLanes(times(setNumber(low, size), PRIME_1), secret, 11);
  mergeLanes(negate(addHalves(times(setNumber(high, size), PRIME_2), 1, 0)), secret, 117);
}

function hash128(data, start, size, seed) {
  if (size > 240) hashLong(data, start, size, seed);
  else if (size > 16) hashUpTo240(data, start, size, seed);
  else if (size > 8) hashUpTo16(data, start, size, seed);
  else if (size > 3) hashUpTo8(data, start, size, seed);
  else hashUpTo3(data, start, size, seed);
}

/** Whether the word at `checksumAt` is XXH3-64 of a part, which in a file has over 16 bytes. */
function passesChecksum(file, checksumAt, start, size) {
  if (size <= 16) return false;
  times(set(low, size, 0), PRIME_1);
  if (size > 240) {
    hashLong(file, start, size, 0);
  } else if (size > 128) {
    for (let at = 0; at + 16 <= size; at += 16) {
      absorb16(low, file, start + at, at < 128 ? at : at - 125, 0);
      if (at === 112) avalanche(low);
    }
    avalanche(absorb16(low, file, start + size - 16, 119, 0));
  } else {
    for (let at = 0; 2 * at < size; at += 16) {
      absorb16(low, file, start + at, 2 * at, 0);
      absorb16(low, file, start + size - 16 - at, 2 * at + 16, 0);
    }
    avalanche(low);
  }
  xor(low, read(left, file, checksumAt));
  return !halves[low] && !halves[low + 1];
}

// ---- Keys ----

const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
const LONE_SURROGATE = /\p{Cs}/u;
let scratch = new Uint8Array(4096), scratchView = viewOf(scratch);

function reserve(size) {
  if (size <= scratch.length) return;
  const old = scratch;
  (scratch = new Uint8Array(2 * size)).set(old);
  scratchView = viewOf(scratch);
}

/** Writes UTF-8 into `scratch`, and returns its end. Unlike TextEncoder, it keeps surrogates. */
function writeText(text, at) {
  reserve(at + 3 * text.length);
  const bytes = scratch;
  for (let i = 0; i < text.length; i++) {
    if (text.charCodeAt(i) < 0x80) {
      bytes[at++] = text.charCodeAt(i);
      continue;
    }
    const point = text.codePointAt(i), more = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    bytes[at++] = (0xff80 >> more) | (point >> (6 * more));
    for (let n = more; n--; ) bytes[at++] = 0x80 | ((point >> (6 * n)) & 63);
    if (more === 3) i++;
  }
  return at;
}

function writeKey(key, at) {
  if (typeof key === "string") return writeText(key, at);
  if (typeof key === "bigint" || Number.isSafeInteger(key)) return writeText(String(key), at);
  if (key instanceof ArrayBuffer) key = new Uint8Array(key);
  if (key instanceof Uint8Array) {
    reserve(at + key.length);
    scratch.set(key, at);
    return at + key.length;
  }
  if (!Array.isArray(key)) {
    throw new TypeError("a key is a string, bytes, a safe integer, a BigInt or an array of those");
  }
  for (const item of key) {
    const end = writeKey(item, at + 8);
    reserve(end);
    scratchView.setBigUint64(at, BigInt(2 * (end - at - 8) + Array.isArray(item)), true);
    at = end;
  }
  return at;
}

/** Hashes a part of `scratch` if it spells an integer of at most 64 bits. */
function hashInteger(start, end) {
  const negative = scratch[start] === 0x2d; // "-"
  if (negative) start++;
  if (start >= end || end - start > 20) return false;
  if (scratch[start] === 0x30 && (negative || end - start > 1)) return false;
  set(low, 0, 0);
  for (let at = start; at < end; at++) {
    const digit = scratch[at] - 0x30;
    if (digit < 0 || digit > 9) return false;
    addHalves(times(low, set(left, 10, 0)), digit, 0);
  }
  if (end - start === 20 && BigInt(textAt(start, end)) >> 64n) return false;
  copy(left, GOLDEN);
  if (negative) negate(left);
  fold(copy(high, mix(add(low, left))), left);
  return true;
}

const textAt = (start, end) => decoder.decode(scratch.subarray(start, end));

function hashBytes(start, end) {
  if (!hashInteger(start, end)) hash128(scratchView, start, end - start, 0);
}

// ---- Filters ----
// Each reader checks its parameters, and returns a function: may the filter hold the latest hash?

function expect(condition, fault) {
  if (!condition) throw new CorruptFileError(`the file is damaged: ${fault}`);
}

function integer(params, name, least, most) {
  const value = params?.[name];
  expect(Number.isInteger(value) && value >= least && value <= most, `its ${name} is invalid`);
  return value;
}

function expectSizes(sections, ...sizes) {
  const fit = sizes.every((size, i) => sections[i]?.length === size);
  expect(fit && sections.length === sizes.length, "its sections do not fit its parameters");
}

const hasBit = (bytes, start, bit) => (bytes[start + Math.floor(bit / 8)] >> (bit & 7)) & 1;
const stepped = (x, step, count) => mix(add(times(set(left, count, 0), step), x));

function readBloom(params, sections) {
  const regions = integer(params, "regions", 1, HALF - 1);
  const regionBlocks = integer(params, "region_blocks", 1, 65535);
  const blockWords = integer(params, "block_words", 1, 8);
  const probes = integer(params, "probes", 1, 255);
  expect(8 % blockWords === 0, "its block_words is invalid");
  expectSizes(sections, 8, 8 * blockWords * regions * regionBlocks);
  const bits = sections[1];
  const blockHas = (block, picks) => {
    for (let w = 0; w < blockWords; w++) {
      const bit = (halves[picks + (w >> 2)] >> (8 * (w & 3))) & 63;
      if (!hasBit(bits, 8 * (block * blockWords + w), bit)) return false;
    }
    return true;
  };
  return () => {
    if (!blockHas(scale(low, regions * regionBlocks), high)) return false;
    const first = scale(low, regions) * regionBlocks;
    for (let i = 1; i < probes; i++) {
      const block = first + scale(stepped(low, GOLDEN, i), regionBlocks);
      if (!blockHas(block, stepped(high, GOLDEN, i))) return false;
    }
    return true;
  };
}

function readScalable({ layers }, sections) {
  const fit = Array.isArray(layers) && layers.length && sections.length === 2 * layers.length;
  expect(fit, "its layers are invalid");
  const filters = layers.map((layer, j) => readBloom(layer, sections.slice(2 * j, 2 * j + 2)));
  return () => filters.some((mayHold) => mayHold());
}

function readClassic(params, sections) {
  const bits = integer(params, "bits", 1, Infinity), hashes = integer(params, "hashes", 1, 255);
  expectSizes(sections, 16, 8 * Math.ceil(bits / 64));
  return () => {
    halves[high] |= 1;
    for (let i = 0; i < hashes; i++) {
      if (!hasBit(sections[1], 0, scale(stepped(low, high, i), bits))) return false;
    }
    return true;
  };
}

function readFuse(params, sections) {
  const keys = integer(params, "keys", 0, 2 ** 64);
  const segments = integer(params, "segments", 3, HALF - 1);
  const length = integer(params, "segment_cells", 1, 2 ** 18), within = length - 1;
  const width = integer(params, "fingerprint_bits", 1, 57);
  expect(!(length & within), "its segment_cells is invalid");
  const isWord = typeof params.seed === "string" && /^\d{1,20}$/.test(params.seed);
  expect(isWord && !(BigInt(params.seed) >> 64n), "its seed is invalid");
  expectSizes(sections, Math.ceil((segments * length * width) / 8) + 8);
  const seed = new DataView(new ArrayBuffer(8)), cells = viewOf(sections[0]);
  seed.setBigUint64(0, BigInt(params.seed), true);
  const lowerMask = (2 ** Math.min(width, 32) - 1) | 0;
  const upperMask = 2 ** Math.max(width - 32, 0) - 1;
  return () => {
    mix(add(fold(copy(left, high), read(right, seed, 0)), low));
    const first = scale(left, (segments - 2) * length), offset = first & within;
    const second = (halves[left] >>> 18) | (halves[left + 1] << 14), third = halves[left];
    let lower = halves[high], upper = halves[high + 1];
    for (let i = 0; i < 3; i++) {
      const turn = i === 0 ? 0 : i === 1 ? second : third;
      // A bit's number can pass 2^32, so only its place within a byte may go through `&`.
      const bit = (first - offset + i * length + ((offset ^ turn) & within)) * width;
      const shift = bit & 7, at = (bit - shift) / 8, next = cells.getInt32(at + 4, true);
      lower ^= (cells.getInt32(at, true) >>> shift) ^ ((next << 1) << (31 - shift));
      upper ^= next >>> shift;
    }
    return !(lower & lowerMask) && !(upper & upperMask) && keys > 0;
  };
}

// ---- Canonical URLs and senders ----
// As src/maybeset/blocklist/canonical.py. A target is {host, path, query} or {host, mailbox}, and
// null stands for text that cannot be parsed.

const MAX_CHARACTERS = 65536, MAX_HOST_CHARACTERS = 253;
const SPACES = "\t-\r\x1c- \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000";
const BLANK = /[\0- \x85\xa0\u1680\u2000-\u200f\u2028-\u202f\u205f\u2060\u3000\ufeff]/;
// Browsers take any number of slashes after http. Feeds add typing errors and repeats.
const WEB_SCHEME = /h*[tx]{1,3}ps?(?:\[?[:;]\]?[/\\]*|\/\/)|(?:ftp|wss?):[/\\]*/.source;
const SCHEME = RegExp(`^(?:(?:${WEB_SCHEME})+|(?!file:)(?:[a-z][a-z0-9+-]*)?://|//)`, "i");
const ADDRESS = RegExp(`^(?:"([^"]+)"|([^${SPACES}"@\\\\<>,;:]+))@([^@/\\\\?#]+)$`);
const URL_START = RegExp(`^[^${SPACES}"?#\\\\.:]*[.:][^${SPACES}"?#\\\\]*[?#\\\\]`);
const NAMED_ADDRESS = /^[^"<>@/]*(?:"[^"]*"[^"<>@/]*)*<([^<>]+)>$/;
const COMMENTED_ADDRESS = /^(?:\([^()@]*\))?([^()/\\?#@]*@[^()/\\?#]*)(?:\([^()@]*\))?$/;
const HOST_AND_PORT = /^(\[[\da-f:.]+\]|[^\0- :[\]]+)(?::(\d*))?$/i;
// Most links are canonical as they stand.
const TIDY_HOST = /(?:[a-z\d_-]+\.)+[a-z][a-z\d_-]*/.source;
const TIDY_PATH = /(?:\/[\w~-][\w.~+,=:@-]*)*\/?/.source;
const TIDY_URL = RegExp(`^https?://(${TIDY_HOST})(${TIDY_PATH})(?:\\?([\\w.~+,=:@&/-]*))?$`);

const isNumeric = (host) => /^\[|^[\d.]+$/.test(host);
const isTooLong = (text) =>
  text.length > MAX_CHARACTERS && [...text.slice(0, 3 * MAX_CHARACTERS)].length > MAX_CHARACTERS;

/** The text before and after the first `mark`. */
function cut(text, mark) {
  const at = text.indexOf(mark);
  return at < 0 ? [text, ""] : [text.slice(0, at), text.slice(at + 1)];
}

function trim(text) {
  let start = 0, end = text.length;
  while (start < end && BLANK.test(text[start])) start++;
  while (start < end && BLANK.test(text[end - 1])) end--;
  return text.slice(start, end);
}

/** Whatever `text` may mean: `first.last/x@mail.example` is both a page and a sender. */
function readings(text) {
  const tidy = text.length <= MAX_CHARACTERS && TIDY_URL.exec(text);
  if (tidy && tidy[1].length <= MAX_HOST_CHARACTERS) {
    return [{ host: tidy[1], path: tidy[2] || "/", query: tidy[3] ?? "" }];
  }
  if (isTooLong(text)) return [];
  text = bare(text);
  const target = parse(text), targets = target?.host.length <= MAX_HOST_CHARACTERS ? [target] : [];
  const sender = text.includes("@") && !SCHEME.test(text) && parseSender(text);
  return sender ? [...targets, sender] : targets;
}

/** Without outer blanks, a sender's name or comment, or the brackets put round dots. */
function bare(text) {
  text = trim(text).replaceAll("[.]", ".").replace(/[\t\r\n]/g, "");
  if (text.includes("(")) text = trim(COMMENTED_ADDRESS.exec(text)?.[1] ?? text);
  const named = text.endsWith(">") && !URL_START.test(text) && NAMED_ADDRESS.exec(text);
  return named ? trim(named[1]) : text;
}

function parse(text) {
  const scheme = SCHEME.exec(text);
  if (scheme) return parseUrl(text.slice(scheme[0].length));
  if (/^mailto:/i.test(text)) {
    const decoded = (run) =>
      decoder.decode(Uint8Array.from(run.match(/\w\w/g), (digits) => parseInt(digits, 16)));
    return parseSender(cut(text.slice(7), "?")[0].replace(/(?:%[\da-f]{2})+/gi, decoded));
  }
  if (text.includes("@") && !/[/\\?#]/.test(text)) return parseSender(text);
  if (/^[\da-f.]*:[\da-f.]*:[\da-f.:]*$/i.test(text)) text = `[${text}]`;
  const target = /^[/\\]/.test(text) ? null : parseUrl(text);
  return target && /[.[]/.test(target.host) ? target : null;
}

function parseSender(text) {
  const address = !LONE_SURROGATE.test(text) && ADDRESS.exec(text);
  if (!address) return null;
  // As at the end of a URL, line breaks and last blanks do not count.
  const domain = address[3].replace(/^\[([\d.]+)\]\n?$/, "$1").replace(/[\t\r\n]/g, "");
  const host = parseHost(/^[^]*[^\0- ]|/.exec(domain)[0]);
  return host && { host, mailbox: (address[1] ?? address[2]).toLowerCase() };
}

/** Not with `URL`, whose reading of odd text differs from browser to browser. */
function parseUrl(rest) {
  if (LONE_SURROGATE.test(rest)) return null;
  const [, authority, path, query] = /^[/\\]*([^/\\?#]*)([^?#]*)\??([^#]*)/.exec(rest);
  const host = parseHost(authority.slice(authority.lastIndexOf("@") + 1));
  if (!host) return null;
  // A browser resolves `..` before anything is unescaped, and a server may do so again after.
  const asSent = withoutDots(path.replace(/%2e/gi, ".").split(/[/\\]/).slice(1));
  const [fullPath, fullQuery] = cut(escapedOnce(query ? `${asSent}?${query}` : asSent), "?");
  return { host, path: withoutDots(fullPath.split(/\/+/).slice(1)), query: fullQuery };
}

function parseHost(text) {
  const [, spelled, port] = HOST_AND_PORT.exec(text) ?? [];
  if (!spelled || port > 65535) return null;
  let parsed;
  try {
    parsed = decodeURIComponent(spelled);
    // Older parsers take a capital sharp s for "ss", and would name another host than Python does.
    if (parsed.includes("\u1e9e") && new URL("http://\u1e9e").hostname === "ss") return null;
    // Only numbers and international names need the browser's parser.
    const isPlain = /^[\w.-]+$/.test(parsed) && !/(?:^|\.)(?:\d+|0x[\da-f]*)\.?$/i.test(parsed);
    parsed = isPlain ? parsed.toLowerCase() : new URL(`http://${spelled}/`).hostname;
  } catch {
    return null;
  }
  const host = parsed.split(".").filter(Boolean).join(".");
  if (!/^(?:[\w.-]+|\[[\da-f:]+\])$/.test(host)) return null;
  if (host !== parsed) return parseHost(host); // Without its stray dots it may be a number.
  // An IPv4 address inside an IPv6 one: mapped, or NAT64.
  const inner = /^\[(?:::ffff:(?=\w+:)|64:ff9b::)(?:(\w+):)?(\w*)\]$/.exec(host);
  return inner ? parseHost(`0x${inner[1] ?? ""}${inner[2].padStart(4, "0")}`) : host;
}

function withoutDots(segments) {
  const kept = [];
  segments.forEach((segment, i) => {
    if (segment === "..") kept.pop();
    if (segment !== "." && segment !== "..") kept.push(segment);
    else if (i === segments.length - 1) kept.push("");
  });
  return `/${kept.join("/")}`;
}

const hex = (byte) => byte.toString(16).padStart(2, "0");
const percentEscape = (byte) => `%${hex(byte).toUpperCase()}`;
const hexValue = (byte) => parseInt(String.fromCharCode(byte), 16);

/** Unescapes until no escape is left, and then escapes `#`, `%` and all but visible ASCII. */
function escapedOnce(text) {
  if (!/[^!-~]|%/.test(text)) return text;
  const end = writeText(text, 0), bytes = scratch;
  let size = 0, escaped = "";
  for (let at = 0; at < end; at++) {
    bytes[size++] = bytes[at];
    // A decoded byte can only complete an escape to its left.
    while (size >= 3 && bytes[size - 3] === 0x25) {
      const byte = 16 * hexValue(bytes[size - 2]) + hexValue(bytes[size - 1]);
      if (Number.isNaN(byte)) break;
      size -= 2;
      bytes[size - 1] = byte;
    }
  }
  for (let at = 0; at < size; at++) {
    const byte = bytes[at], stays = byte > 0x20 && byte < 0x7f && byte !== 0x23 && byte !== 0x25;
    escaped += stays ? String.fromCharCode(byte) : percentEscape(byte);
  }
  return escaped;
}

// ---- Blocklists ----

// What an entry covers. A form from 1 up is a folder with that many segments.
const DOMAIN = 0, HOST = -1, MAILBOX = -2, PAGE = -3, QUERY = -4, SUBDOMAINS = -5, PATH_RULE = -8;
const EXCEPTION = 1, IMPORTANT = 2, ALLOW = 3;
const UPDATED = 3; // The version of a blocklist whose sections are followed by an update's.

function readShapes(section, isNew) {
  expect(section.length % 8 === 0, "its shapes are invalid");
  const view = viewOf(section), shapes = [];
  for (let at = 0; at < section.length; at += 8) {
    shapes.push({ labels: view.getInt32(at, true), form: view.getInt32(at + 4, true), isNew });
  }
  return shapes;
}

const breadth = (form) => (form === DOMAIN || form === SUBDOMAINS ? 2 : form > 0);
const narrowestFirst = (a, b) =>
  b.labels - a.labels || breadth(a.form) - breadth(b.form) || Math.abs(b.form) - Math.abs(a.form);

function readEffects(section) {
  const effects = Object.entries(parseObject(decoder.decode(section), "exceptions"));
  for (const [, effect] of effects) integer({ effect }, "effect", 0, ALLOW);
  return effects;
}

/**
 * The keys of the entries with these shapes that would cover a target, if `wanted` takes them.
 * Most are parts of `=host/path?query`, which is written to `scratch` once.
 */
function keysOf(shapes, { host, path = "", query = "", mailbox }, wanted) {
  const hostEnd = writeText(host, writeText("=", 0)), pathEnd = writeText(path, hostEnd);
  const queryEnd = writeText(query, writeText("?", pathEnd));
  const labelStarts = [1], folderEnds = [], keys = [];
  for (let at = 1; at < pathEnd; at++) {
    if (scratch[at] === 0x2e && at < hostEnd) labelStarts.push(at + 1);
    else if (scratch[at] === 0x2f) folderEnds.push(at + 1);
  }
  const own = isNumeric(host) ? 0 : labelStarts.length, isFolder = path.endsWith("/");
  const offer = (start, end) => wanted(start, end, shape) && keys.push(textAt(start, end));
  const offerText = (key) => offer(queryEnd, writeText(key, queryEnd));
  let address, shape;
  for (shape of shapes) {
    const { labels, form } = shape;
    if (labels !== own && (labels < 1 || labels > own)) continue;
    const start = labelStarts[own - labels];
    if (form === DOMAIN) {
      offer(start, hostEnd);
    } else if (form === HOST) {
      if (labels === own) offer(0, hostEnd);
    } else if (form === SUBDOMAINS) {
      if (labels < own) offerText(`*.${host.slice(start - 1)}`);
    } else if (mailbox) {
      if (form !== MAILBOX || labels !== own) continue;
      for (const name of new Set([mailbox, cut(mailbox, "+")[0]])) offerText(`${name}@${host}`);
    } else if (form === PAGE) {
      offer(start, isFolder ? writeText("#", pathEnd) : pathEnd);
    } else if (form === QUERY) {
      writeText("?", pathEnd);
      if (query) offer(start, queryEnd);
    } else if (form > 0 && form < folderEnds.length) {
      offer(start, folderEnds[form]);
    } else if (form <= PATH_RULE) {
      address ??= (query ? `${path}?${query}` : path).toLowerCase();
      const size = -form >>> 3, wholeHost = -form & 4, ending = "*^||"[-form & 3];
      const next = address[size];
      if (size > address.length || (wholeHost && labels !== own)) continue;
      if (next && (ending === "|" || (ending === "^" && /[\w.%-]/.test(next)))) continue;
      offerText((wholeHost ? "|" : "||") + host.slice(start - 1) + address.slice(0, size) + ending);
    }
  }
  return keys;
}

function readBlocklist(params, sections) {
  expectVersion("blocklist", params.version, UPDATED);
  const isUpdated = params.version === UPDATED, { update } = params;
  expect(sections.length === (isUpdated ? 9 : 4), "its sections do not fit its parameters");
  const inBase = readFuse(params, [sections[0]]), effects = new Map(readEffects(sections[3]));
  let shapes = readShapes(sections[1], false), exactShapes = readShapes(sections[2], false);
  let mayBeListed = (start, end) => (hashBytes(start, end), inBase());
  if (isUpdated) {
    expectVersion("update", update?.version);
    const isAdded = readFuse(update, [sections[4]]);
    const isWithdrawn = readFuse(update.withdrawn, [sections[5]]);
    shapes = shapes.concat(readShapes(sections[6], true)).sort(narrowestFirst);
    exactShapes = exactShapes.concat(readShapes(sections[7], true));
    for (const [key, effect] of readEffects(sections[8])) effects.set(key, effect);
    mayBeListed = (start, end, { isNew }) =>
      (hashBytes(start, end), isAdded() || (!isNew && inBase() && !isWithdrawn()));
  }

  const isExcepted = (target) => {
    const keys = keysOf(exactShapes, target, () => true);
    const highest = keys.reduce((most, key) => Math.max(most, effects.get(key) ?? 0), 0);
    return highest >= EXCEPTION && highest !== IMPORTANT;
  };
  const matchAll = (url) => {
    if (url instanceof URL) url = url.href;
    if (typeof url !== "string") throw new TypeError("a blocklist checks a string or a URL");
    const targets = readings(url), entries = targets.length ? [] : [UNPARSABLE];
    for (const target of targets) {
      const keys = keysOf(shapes, target, mayBeListed);
      if (!keys.length || isExcepted(target)) continue;
      for (const key of keys) entries.push(key.includes("@") ? key : key.replace(/^=/, ""));
    }
    return entries.length > 1 ? [...new Set(entries)] : entries;
  };
  return {
    size: isUpdated ? update.entries : params.keys,
    date: (isUpdated ? update : params).date ?? null,
    has: (url) => matchAll(url).length > 0,
    match: (url) => matchAll(url)[0] ?? null,
    matchAll,
    async confirm(url, fetchHashes) {
      for (const entry of matchAll(url)) {
        if (entry === UNPARSABLE || (await isConfirmed(entry, fetchHashes))) return entry;
      }
      return null;
    },
  };
}

/** As in Safe Browsing, the server gets only the first four bytes of the entry's hash. */
async function isConfirmed(entry, fetchHashes) {
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(entry));
  const hash = Array.from(new Uint8Array(digest), hex).join("");
  const hashes = await fetchHashes(hash.slice(0, 8));
  if (Array.isArray(hashes) && hashes.every((each) => /^[\da-f]{64}$/.test(each))) {
    return hashes.includes(hash);
  }
  throw new TypeError("the server's reply is not a list of SHA-256 hashes");
}

// ---- Files ----

const FILTERS = { bloom: readBloom, scalable: readScalable, classic: readClassic, fuse: readFuse };
const MAGIC = [0x89, 0x4d, 0x53, 0x45, 0x54, 0x0d, 0x0a, 0x1a];
const HEADER_BYTES = 64, MAX_DESCRIPTION_BYTES = 2 ** 24, UNSEALED = 1;

function refuseUnless(condition, reason) {
  if (!condition) throw new IncompatibleError(reason);
}

function expectVersion(what, version, latest = 1) {
  expect(Number.isInteger(version), "its version is invalid");
  const isKnown = version >= 1 && version <= latest;
  refuseUnless(isKnown, `the ${what} has version ${version}; upgrade maybeset.js`);
}

const isObject = (value) => value && typeof value === "object" && !Array.isArray(value);

function parseObject(json, name) {
  let value;
  try {
    value = JSON.parse(json);
  } catch {
    // Refused below.
  }
  expect(isObject(value), `it has no valid ${name}`);
  return value;
}

function readDescription(json) {
  // JSON.parse would round a 64-bit seed.
  const fields = parseObject(json.replace(/("seed":\s*)(\d+)/g, '$1"$2"'), "description");
  const { kind, hash, params, sections: sizes } = fields, hasSecret = fields.secret_check !== null;
  const isWhole = typeof kind === "string" && isObject(params) && Array.isArray(sizes);
  expect(isWhole && hash === (hasSecret ? "siphash13" : "xxh3"), "it has no valid description");
  return { kind, params, sizes, hasSecret };
}

function readContainer(bytes) {
  if (MAGIC.some((byte, at) => bytes[at] !== byte)) {
    throw new CorruptFileError("this is not a maybeset file (.mset), or its start is damaged");
  }
  const file = viewOf(bytes);
  expect(bytes.length >= HEADER_BYTES, "its header is cut short");
  expect(passesChecksum(file, 56, 0, 56), "its header fails its checksum");
  expectVersion("file", file.getUint32(8, true));
  const flags = file.getUint32(12, true);
  refuseUnless(flags !== UNSEALED, "the file is open for writing, so has no checksum; save a copy");
  refuseUnless(!flags, `the file has flags ${flags}; upgrade maybeset.js`);

  const [textBytes, payloadBytes] = [16, 32].map((at) => Number(file.getBigUint64(at, true)));
  const start = HEADER_BYTES + textBytes, end = start + payloadBytes;
  expect(bytes.length === end, `it has ${bytes.length} bytes and should have ${end}`);
  const fits = textBytes <= MAX_DESCRIPTION_BYTES && textBytes % 64 === 0;
  expect(fits && passesChecksum(file, 24, HEADER_BYTES, textBytes), "it has no valid description");
  const json = decoder.decode(bytes.subarray(HEADER_BYTES, start));
  const { kind, params, sizes, hasSecret } = readDescription(json);

  let at = start;
  const sections = sizes.map((size) => {
    const section = bytes.subarray(at, at + integer({ size }, "size", 0, end));
    at += 64 * Math.ceil(size / 64);
    return section;
  });
  expect(at === end, "its sections do not fill it");
  expect(passesChecksum(file, 40, start, payloadBytes), "its contents fail their checksum");
  refuseUnless(!hasSecret, "the file was made with a secret, which maybeset.js cannot use");
  const checksum = file.getBigUint64(40, true).toString(16).padStart(16, "0");
  return { kind, params, sections, checksum };
}

/** The contents of a blocklist that includes the update. */
function withUpdate({ kind, params, sections, checksum }, update) {
  const kinds = `${kind} and ${update.kind}`, wanted = "blocklist and blocklist-update";
  refuseUnless(kinds === wanted, `the files' kinds are ${kinds}, not ${wanted}`);
  expectVersion("base", params.version, UPDATED);
  refuseUnless(params.version !== UPDATED, "the blocklist has an update already; load its base");
  refuseUnless(update.params.base === checksum, "the update is for another base");
  params = { ...params, version: UPDATED, update: update.params };
  return { kind, params, sections: [...sections, ...update.sections] };
}

/** Bytes that the caller cannot change after they have been verified. */
async function ownBytes(source) {
  if (source instanceof ArrayBuffer) return new Uint8Array(source).slice();
  if (ArrayBuffer.isView(source)) {
    return new Uint8Array(source.buffer, source.byteOffset, source.byteLength).slice();
  }
  if (typeof source?.arrayBuffer !== "function") {
    throw new TypeError("load takes a file's bytes, a Blob, or the Response of await fetch(url)");
  }
  if (source.ok === false) throw new Error(`the request for the file gave status ${source.status}`);
  return new Uint8Array(await source.arrayBuffer());
}

/** Verifies a .mset file and any update for it, and gives a filter that never misses a key. */
export async function load(source, update) {
  const sources = update == null ? [source] : [source, update];
  const [base, changes] = (await Promise.all(sources.map(ownBytes))).map(readContainer);
  const { kind, params, sections } = changes ? withUpdate(base, changes) : base;
  if (kind === "blocklist") return { kind, ...readBlocklist(params, sections) };
  const known = Object.keys(FILTERS), wanted = `${known.join(", ")} or blocklist`;
  refuseUnless(known.includes(kind), `the file's kind is ${kind}, not ${wanted}`);
  const mayHold = FILTERS[kind](params, sections);
  const has = (key) => {
    const end = writeKey(key, 0);
    if (Array.isArray(key)) hash128(scratchView, 0, end, 1);
    else hashBytes(0, end);
    return mayHold();
  };
  return { kind, has };
}
