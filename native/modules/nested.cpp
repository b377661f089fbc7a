// maybeset._native.nested: reads chats and other nested fields, without the GIL.
#include "binding/texts.hpp"
#include "kernel/fields.hpp"
#include "kernel/tree_of_arrow.hpp"
#include "kernel/tree_of_json.hpp"

namespace maybeset {

// `maybeset.records.formats.nested.Reading` as a parameter: the rules, and room for the results.
struct Reading {
    FieldRules rules;
    std::span<char> values, texts;
    std::span<i64> value_offsets, text_offsets;
    std::span<u8> status;
    std::span<u64> present;
};

template <>
struct Argument<Reading> {
    explicit Argument(PyObject* object) : reading(Ref::share(object)) {
        FieldRules& rules = value.rules;
        const u8 purpose = get<u8>("purpose");
        require(purpose <= u8(Purpose::fields), "there is no such purpose");
        rules.purpose = Purpose(purpose);
        rules.is_auto = get<bool>("is_auto");
        rules.may_be_absent = get<bool>("may_be_absent"),
        rules.checks_all = get<bool>("checks_all");
        for (const std::string& path : strings("paths")) {
            rules.paths.push_back(path.starts_with("[]") ? path : '.' + path);
        }
        require(rules.paths.size() <= 64, "too many fields");
        rules.missing = strings("missing");
        hold("values", value.values), hold("value_offsets", value.value_offsets);
        hold("texts", value.texts), hold("text_offsets", value.text_offsets);
        hold("status", value.status), hold("present", value.present);
    }

    template <class T>
    T get(const char* name) {
        return from_python<T>(reading.attribute(name).get());
    }

    std::vector<std::string> strings(const char* name) {
        const Argument<Texts> texts(reading.attribute(name).get());
        std::vector<std::string> copies;
        for (size_t i = 0; i < texts.value.size(); ++i) copies.emplace_back(texts.value[i]);
        return copies;
    }

    template <class T>
    void hold(const char* name, std::span<T>& array) {
        array =
            buffers.emplace_back(reading.attribute(name).get(), PyBUF_WRITABLE).template as<T>();
    }

    Ref reading;
    std::vector<Buffer> buffers;
    Reading value;
};

namespace {

// If so many records at the start are all left to Python, as with a mistyped field, the rest are
// too: an exception takes far longer than reading a record.
constexpr size_t MOST_REFUSED_FIRST = 64;

// A record that is left to Python gets Status::bad. False if the values or texts do not fit.
bool read_each(const Reading& out, size_t count, auto decode) {
    require(out.status.size() == count && out.present.size() == count &&
                out.value_offsets.size() == count + 1 && out.text_offsets.size() == count + 1,
            "the lengths differ");
    bool fits = true;
    without_gil([&] {
        Tree tree;
        ValueWriter values(out.values), texts(out.texts);
        FieldReader reader(out.rules, tree, values, texts);
        out.value_offsets[0] = out.text_offsets[0] = 0;
        bool read_any = false;
        for (size_t i = 0; i < count && fits; ++i) {
            out.status[i] = u8(Status::bad);
            try {
                if (read_any || i < MOST_REFUSED_FIRST) {
                    tree.clear();
                    out.status[i] = u8(reader.read(decode(i, tree)));
                    read_any = true;
                }
            } catch (const LeftToPython&) {
            } catch (const OutOfRoom&) {
                fits = false;
            }
            out.present[i] = reader.present;
            out.value_offsets[i + 1] = i64(values.size), out.text_offsets[i + 1] = i64(texts.size);
        }
    });
    return fits;
}

bool read_json(Texts records, Reading reading) {
    return read_each(reading, records.size(),
                     [&](size_t i, Tree& tree) { return JsonDecoder(records[i], tree).value(); });
}

// `cells` are a table's, row after row, and `names` those of its columns.
bool read_cells(Texts names, Texts cells, Reading reading) {
    const size_t width = names.size();
    require(width && cells.size() % width == 0, "the cells do not fill the rows");
    return read_each(reading, cells.size() / width, [&](size_t row, Tree& tree) {
        return tree.nested(Value::object, [&] {
            for (size_t at = 0; at < width; ++at) {
                tree.add(Value::of(cells[row * width + at]).named(names[at]));
            }
        });
    });
}

template <class T>
const T& in_capsule(PyObject* capsule, const char* name) {
    const auto* held = static_cast<const T*>(PyCapsule_GetPointer(capsule, name));
    if (!held) throw PythonError();
    require(held->release != nullptr, "the Arrow data was released");
    return *held;
}

// The capsules are those of a record batch that has passed Arrow's full validation.
bool read_arrow(PyObject* schema, PyObject* array, std::span<const i64> rows, Reading reading) {
    const ArrowDecoder decoder(in_capsule<ArrowSchema>(schema, "arrow_schema"),
                               in_capsule<ArrowArray>(array, "arrow_array"));
    return read_each(reading, rows.size(),
                     [&](size_t i, Tree& tree) { return decoder.value(rows[i], tree); });
}

}  // namespace

PyMODINIT_FUNC PyInit_nested() {
    return make_module("maybeset._native.nested",
                       {function<read_json>("read_json"), function<read_cells>("read_cells"),
                        function<read_arrow>("read_arrow")});
}

}  // namespace maybeset
