// maybeset._native.nested: applies the rules for fields to records of JSON, CSV, Arrow and Python.
#include "binding/texts.hpp"
#include "binding/value_from_objects.hpp"
#include "kernel/formats/fields.hpp"
#include "kernel/formats/value_from_arrow.hpp"
#include "kernel/formats/value_from_json.hpp"

namespace maybeset {

// `maybeset.records.formats.nested.Reading` as a parameter: the rules, and room for the results.
struct Reading {
    FieldRules rules;
    std::span<char> values, texts;
    std::span<i64> value_offsets, text_offsets;
    std::span<u8> status;
    std::span<u64> present;
    bool stops_at_bad;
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
        for (const std::string& path : strings(reading.attribute("paths"))) {
            rules.paths.push_back(path.starts_with("[]") ? path : '.' + path);
        }
        require(rules.paths.size() <= 64, "too many fields");
        if (rules.is_auto) rules.auto_keys = keys(reading.attribute("paths"));
        rules.missing = strings(reading.attribute("missing"));
        rules.reference_paths = get<u64>("reference_paths");
        rules.layouts = auto_rules(reading.attribute("auto_rules"));
        value.stops_at_bad = get<bool>("stops_at_bad");
        hold("values", value.values), hold("value_offsets", value.value_offsets);
        hold("texts", value.texts), hold("text_offsets", value.text_offsets);
        hold("status", value.status), hold("present", value.present);
    }

    template <class T>
    T get(const char* name) {
        return from_python<T>(reading.attribute(name).get());
    }

    // What `convert` makes of each item of a sequence.
    static auto each(const Ref& sequence, auto convert) {
        const Ref items(PySequence_Tuple(sequence.get()));
        std::vector<decltype(convert(items))> converted;
        for (Py_ssize_t at = 0; at < PyTuple_GET_SIZE(items.get()); ++at) {
            converted.push_back(convert(Ref::share(PyTuple_GET_ITEM(items.get(), at))));
        }
        return converted;
    }

    static std::vector<std::string> strings(const Ref& sequence) {
        return each(sequence, [](const Ref& text) {
            return std::string(view_of(utf8_of(text.get()).get()));
        });
    }

    static KeySet keys(const Ref& sequence) { return KeySet(strings(sequence)); }

    static ChatLayout layout(const Ref& row) {
        return {each(row.attribute("needs"), keys),
                keys(row.attribute("turns")),
                keys(row.attribute("user")),
                keys(row.attribute("assistant")),
                keys(row.attribute("history")),
                from_python<bool>(row.attribute("needs_filled").get())};
    }

    static AutoRules auto_rules(const Ref& table) {
        AutoRules rules{each(table.attribute("layouts"), layout), keys(table.attribute("system")),
                        keys(table.attribute("attached")), keys(table.attribute("references"))};
        // `FieldReader` has a bit for each of these, and two for the turns and their references.
        require(
            std::ranges::distance(rules.attached) + std::ranges::distance(rules.references) < 62,
            "too many fields");
        return rules;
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

// If a decoder does not know so many records at the start, as with a rare type of Arrow, it is not
// given the rest: an exception takes far longer than reading a record.
constexpr size_t MOST_UNDECODED_FIRST = 64;

std::string_view type_name(const Value& value) {
    switch (value.type) {
        case Value::null: return "null";
        case Value::word: return chats::is_among(value.text, {"true", "false"}) ? "bool" : "float";
        case Value::number: return value.is_integer() ? "integer" : "float";
        case Value::rare: return value.details->type_name;
        case Value::string: return "string";
        case Value::list: return "list";
        default: return "object";
    }
}

// Writes a JSON array of the fields of `maybeset.records.faults.Fault`.
void put_fault(const Unusable& error, ValueArena& arena, ValueWriter& out) {
    const auto put_string = [&](std::string_view text) {
        out.put_canonical(Value::of(text), arena);
    };
    out.put('[' + std::to_string(error.fault) + ',' + std::to_string(error.path));
    out.put(error.place_is_record ? ",true," : ",false,");
    put_string(type_name(error.place)), out.put(','), put_string(error.place.key), out.put(",[");
    for (const Value& item : error.place.items) {
        if (error.place.type != Value::object) break;
        if (&item != error.place.items.data()) out.put(',');
        put_string(item.key);
    }
    out.put("]]");
}

// A record that is unusable gets Status::bad, and its fault in place of its value. One that was not
// decoded gets that status and no value. False if the values or texts do not fit.
bool read_each(const Reading& out, size_t count, auto decode) {
    require(out.status.size() == count && out.present.size() == count &&
                out.value_offsets.size() == count + 1 && out.text_offsets.size() == count + 1,
            "the lengths differ");
    ValueArena arena;
    ValueWriter values(out.values), texts(out.texts);
    FieldReader reader(out.rules, arena, values, texts);
    out.value_offsets[0] = out.text_offsets[0] = 0;
    bool decoded_any = false, has_stopped = false;
    const auto read = [&](size_t i) {
        try {
            arena.clear();
            const Value record = decode(i, arena);
            decoded_any = true;
            return reader.read(record);
        } catch (const Undecoded&) {
            has_stopped = !decoded_any && i + 1 >= MOST_UNDECODED_FIRST;
        } catch (const Unusable& error) {
            values.size = size_t(out.value_offsets[i]), has_stopped = out.stops_at_bad;
            put_fault(error, arena, values);
        }
        return Status::bad;
    };
    try {
        for (size_t i = 0; i < count; ++i) {
            out.status[i] = u8(has_stopped ? Status::bad : read(i));
            out.present[i] = reader.present;
            out.value_offsets[i + 1] = i64(values.size), out.text_offsets[i + 1] = i64(texts.size);
        }
    } catch (const OutOfRoom&) {
        return false;
    }
    return true;
}

bool read_each_without_gil(const Reading& out, size_t count, auto decode) {
    bool fits = false;
    without_gil([&] { fits = read_each(out, count, decode); });
    return fits;
}

bool read_json(Texts records, Reading reading) {
    const auto wanted = [&](std::string_view key) { return reading.rules.wants(key); };
    return read_each_without_gil(reading, records.size(), [&](size_t i, ValueArena& arena) {
        return JsonDecoder(records[i], arena).record(wanted);
    });
}

bool read_objects(PyObject* records, PyObject* plain, Reading reading) {
    const Ref items(PySequence_Tuple(records));
    const auto wanted = [&](std::string_view key) { return reading.rules.wants(key); };
    return read_each(
        reading, size_t(PyTuple_GET_SIZE(items.get())), [&](size_t i, ValueArena& arena) {
            return ObjectDecoder(plain, arena).record(PyTuple_GET_ITEM(items.get(), i), wanted);
        });
}

// `cells` are a table's, row after row, and `names` those of its columns.
bool read_cells(Texts names, Texts cells, Reading reading) {
    const size_t width = names.size();
    require(width && cells.size() % width == 0, "the cells do not fill the rows");
    return read_each_without_gil(reading, cells.size() / width, [&](size_t row, ValueArena& arena) {
        return arena.nested(Value::object, [&] {
            for (size_t at = 0; at < width; ++at) {
                arena.add(Value::of(cells[row * width + at]).named(names[at]));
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
    return read_each_without_gil(reading, rows.size(), [&](size_t i, ValueArena& arena) {
        return decoder.value(rows[i], arena);
    });
}

}  // namespace

PyMODINIT_FUNC PyInit_nested() {
    return make_module(
        "maybeset._native.nested",
        {function<read_json>("read_json"), function<read_cells>("read_cells"),
         function<read_arrow>("read_arrow"), function<read_objects>("read_objects")});
}

}  // namespace maybeset
