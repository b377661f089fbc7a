// maybeset._native.jvm: Guava's and Spark's Bloom filters, with keys hashed as Java hashes them.
#include "kernel/filters/jvm_bloom.hpp"

#include "binding/filter.hpp"
#include "kernel/text/java_encoding.hpp"

namespace maybeset {
namespace {

// The numbers are positions in `KEY_TYPES` of maybeset/integrations/jvm.py.
enum class KeyType : u8 { text, bytes, int64, int32, utf16 };

// Turns a key of one declared type into its walk.
struct Funnel {
    KeyType type;
    Scheme scheme;
    u32 seed;

    bool takes_text() const { return type == KeyType::text || type == KeyType::utf16; }
    bool takes_integers() const { return type == KeyType::int64 || type == KeyType::int32; }

    bool in_range(Integer key) const {
        const u64 highest = type == KeyType::int32 ? INT32_MAX : INT64_MAX;
        return key.magnitude <= highest + key.negative;
    }

    [[gnu::always_inline]] Hash of_bytes(std::string_view key) const {
        return walk_of(key, scheme, seed);
    }

    [[gnu::always_inline]] Hash of_integer(Integer key) const {
        const u64 word = key.negative ? 0 - key.magnitude : key.magnitude;
        const char* bytes = reinterpret_cast<const char*>(&word);
        return type == KeyType::int32 ? of_bytes({bytes, 4}) : of_bytes({bytes, 8});
    }

    [[gnu::noinline]] Hash of_text(std::string_view key, std::string& scratch) const {
        return of_bytes((type == KeyType::utf16 ? java_utf16 : java_utf8)(key, scratch));
    }
};

struct Jvm : JvmBloom {
    Funnel funnel;
};

}  // namespace

// Python words every refusal: `_plain_key` and `_refuse_type` raise.
template <>
class Hashing<Jvm> {
public:
    // The funnel is read without the guard, since it is set once.
    explicit Hashing(Structure<Jvm>& self)
        : filter_(self.object()), funnel_(self.state.view.funnel) {}

    [[gnu::always_inline]] static Hash of_key(Structure<Jvm>& self, PyObject* key) {
        prefetch_passing(key, 512), prefetch_passing(key, 512 + 64);
        return Hashing(self).of_object(key);
    }

    [[gnu::flatten]] void of_objects(Objects& keys, Hash* out, size_t most, size_t& count) const {
        for (; count < most; ++count) {
            keys.prefetch();
            const Ref key = keys.next();
            if (!key.get()) return;
            out[count] = of_object(key.get());
        }
    }

    void check(const Column& keys) const {
        if (keys.size() == 0) return;
        using Type = Values::Type;
        const Values& values = keys.first_values();
        if (values.type == Type::uuid) {
            refuse_type("UUID");
        } else if (values.type == Type::signed_integer || values.type == Type::unsigned_integer) {
            if (!funnel_.takes_integers()) refuse_type("int");
            const size_t value_bits = 8 * values.width - (values.type == Type::signed_integer);
            if (value_bits > (funnel_.type == KeyType::int32 ? 31 : 63)) check_range(keys);
        } else if (values.text || values.type == Type::utf32) {
            if (!funnel_.takes_text()) refuse_type("str");
        } else if (funnel_.type != KeyType::bytes) {
            refuse_type("bytes");
        }
    }

    [[gnu::flatten]] void of_column(const Column& keys, size_t begin, size_t end, Hash* out) const {
        if (begin == end) return;
        const Funnel funnel = funnel_;
        // Arrow's text holds no surrogates, so it is already what Java would encode.
        const bool encoded =
            funnel.type != KeyType::utf16 && keys.first_values().type != Values::Type::utf32;
        std::string scratch;
        keys.for_each(begin, end, [&]<class Key>(Key key) {
            if constexpr (std::is_same_v<Key, Integer>) *out++ = funnel.of_integer(key);
            else *out++ = encoded ? funnel.of_bytes(key) : funnel.of_text(key, scratch);
        });
    }

private:
    // Empty for a key that is refused, or that only Python can read.
    [[gnu::always_inline]] std::optional<Hash> of_plain(PyObject* key) const {
        if (funnel_.takes_text()) {
            if (funnel_.type == KeyType::text && is_plain_ascii(key)) [[likely]]
                return funnel_.of_bytes(ascii_bytes(key));
            if (PyUnicode_Check(key)) return of_string(key);
        } else if (funnel_.takes_integers()) {
            if (!PyLong_CheckExact(key)) return {};
            int overflow;
            const Integer number = Integer::of(PyLong_AsLongLongAndOverflow(key, &overflow));
            if (!overflow && funnel_.in_range(number)) return funnel_.of_integer(number);
        } else if (PyBytes_Check(key)) {
            return funnel_.of_bytes({PyBytes_AS_STRING(key), size_t(PyBytes_GET_SIZE(key))});
        }
        return {};
    }

    [[gnu::always_inline]] Hash of_object(PyObject* key) const {
        if (const auto walk = of_plain(key)) [[likely]]
            return *walk;
        return of_rare(key);
    }

    [[gnu::noinline]] Hash of_string(PyObject* key) const {
        std::string scratch;
        return funnel_.of_text(EncodedKey(key).bytes(), scratch);
    }

    [[gnu::noinline]] Hash of_rare(PyObject* key) const {
        const auto walk =
            of_plain(Ref(PyObject_CallMethod(filter_, "_plain_key", "(O)", key)).get());
        require(walk.has_value(), "_plain_key must give a key of the filter's type");
        return *walk;
    }

    void refuse_type(const char* name) const {
        Ref(PyObject_CallMethod(filter_, "_refuse_type", "s", name));
    }

    void check_range(const Column& keys) const {
        std::optional<Integer> outside;
        keys.for_each(0, keys.size(), [&]<class Key>(Key key) {
            if constexpr (std::is_same_v<Key, Integer>) {
                if (!funnel_.in_range(key) && !outside) outside = key;
            }
        });
        if (!outside) return;
        const u64 magnitude = outside->magnitude;
        of_rare((outside->negative ? to_python(i64(0 - magnitude)) : to_python(magnitude)).get());
    }

    PyObject* filter_;
    Funnel funnel_;
};

namespace {

Jvm bind_jvm(const Layout& layout) {
    const u64 bits = layout.param("bits"), hashes = layout.param<u16>("hashes");
    const u8 scheme = layout.param<u8>("scheme"), key_type = layout.param<u8>("key_type");
    require(bits > 0 && bits % 64 == 0 && hashes > 0, "a Bloom filter needs words and hashes");
    require(scheme <= u8(Scheme::spark_2) && key_type <= u8(KeyType::utf16),
            "the scheme or the type of key is unknown");
    return {{layout.section<u64>(1, bits / 64), layout.section<JvmBloom::Counts>(0, 1),
             WalkPositions(Scheme(scheme), bits / 64), hashes, layout.param("limit"),
             layout.param("set_bits_limit")},
            {KeyType(key_type), Scheme(scheme), u32(layout.param<std::int32_t>("seed"))}};
}

}  // namespace

PyMODINIT_FUNC PyInit_jvm() {
    return make_module("maybeset._native.jvm", {}, {[] {
                           return make_filter_type<Jvm, bind_jvm>("maybeset._native.jvm.Jvm");
                       }});
}

}  // namespace maybeset
