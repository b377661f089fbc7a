// maybeset._native.core: hashes of keys, checksums, file locks, mappings and the steady clock.
#include <sys/mman.h>

#include "binding/batch.hpp"
#include "binding/clock.hpp"
#include "binding/system.hpp"

namespace maybeset {
namespace {

std::tuple<u64, u64> hash_one(PyObject* key, PyObject* hash_key_bytes) {
    const Hash hash = hash_key(make_hasher(hash_key_bytes), key);
    return {hash.low, hash.high};
}

std::tuple<std::string, bool> encode_key(PyObject* key) {
    return {std::string(EncodedKey(key).bytes()), PyTuple_Check(key)};
}

Hash* resized(const Ref& bytes, size_t count) {
    if (PyByteArray_Resize(bytes.get(), Py_ssize_t(count * sizeof(Hash))) < 0) throw PythonError();
    return reinterpret_cast<Hash*>(PyByteArray_AS_STRING(bytes.get()));
}

Ref hash_many(PyObject* source, PyObject* hash_key_bytes, size_t threads) {
    const Hasher hasher = make_hasher(hash_key_bytes);
    Ref hashes(PyByteArray_FromStringAndSize(nullptr, 0));
    if (PyTuple_Check(source)) {
        const Column keys(source);
        Hash* out = resized(hashes, keys.size());
        const auto hash = [&](size_t from, size_t to) { keys.hash(hasher, from, to, out + from); };
        for (size_t at = 0; at < keys.size(); at += SLICE_KEYS, check_signals()) {
            without_gil(
                [&] { in_parallel(at, std::min(keys.size(), at + SLICE_KEYS), threads, hash); });
        }
        return hashes;
    }
    Objects keys(source);
    size_t count = 0, most = 0;
    try {
        for (; count == most; check_signals()) {
            most += std::clamp(most, size_t(16), 64 * CHUNK_KEYS);
            keys.hash(hasher, resized(hashes, most), most, count);
        }
    } catch (const PythonError&) {
        const PendingError error;
        Ref(PyObject_CallMethod(Ref(PyImport_ImportModule("maybeset.core.keys")).get(),
                                "name_position", "On", error.value(), Py_ssize_t(count)));
        error.raise();
    }
    resized(hashes, count);
    return hashes;
}

// XXH3-64 of the buffers in `pieces`, joined.
u64 checksum(PyObject* pieces) {
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_64bits_reset(&state);
    Objects each(pieces);
    for (Ref piece; (piece = each.next()).get(); check_signals()) {
        const Buffer bytes(piece.get(), PyBUF_SIMPLE);
        const auto update = [&] { XXH3_64bits_update(&state, bytes.data(), bytes.size_bytes()); };
        if (bytes.size_bytes() < 1 << 16) update();
        else without_gil(update);
    }
    return XXH3_64bits_digest(&state);
}

bool try_lock(int fd, int byte, bool exclusive) {
    return try_lock_byte(fd, byte, exclusive ? F_WRLCK : F_RDLCK);
}

void unlock(int fd, int byte) { try_lock_byte(fd, byte, F_UNLCK); }

// Puts a file, read-only, in the place of `pages`, which are the whole of a mapping.
void map_over(std::span<const u8> pages, int fd, i64 offset) {
    void* const start = const_cast<u8*>(pages.data());
    if (mmap(start, pages.size(), PROT_READ, MAP_SHARED | MAP_FIXED, fd, offset) == MAP_FAILED) {
        PyErr_SetFromErrno(PyExc_OSError);
        throw PythonError();
    }
}

}  // namespace

PyMODINIT_FUNC PyInit_core() {
    return make_module(
        "maybeset._native.core",
        {function<hash_one>("hash_one"), function<hash_many>("hash_many"),
         function<encode_key>("encode_key"), function<checksum>("checksum"),
         function<try_lock>("try_lock"), function<unlock>("unlock"), function<map_over>("map_over"),
         function<steady_seconds>("steady_seconds")});
}

}  // namespace maybeset
