// maybeset._native.cuckoo: the cuckoo filter.
#include "kernel/filters/cuckoo.hpp"

#include "binding/buckets.hpp"
#include "binding/removal.hpp"

namespace maybeset {
namespace {

using Entry = SideTable::Entry;

SideTable side_table(std::span<Entry> entries) {
    require(entries.size() >= 4 && std::has_single_bit(entries.size()),
            "a side table's size is a power of two");
    return {entries};
}

Cuckoo bind_cuckoo(const Layout& layout) {
    const size_t sections = layout.buffers.size();
    require(sections == 3 || sections == 4, "a cuckoo filter has three or four sections");
    auto* const counters = sections == 4 ? layout.section<Cuckoo::Counters>(3, 1) : nullptr;
    require(!counters || counters->bits - 1 < 16, "a counter has 1 to 16 bits");
    const unsigned counter_bits = counters ? unsigned(counters->bits) : 0;
    const Buckets buckets = bind_buckets(layout, 1, layout.params(), counter_bits);
    const u64 twin_limit = layout.param("twin_limit");
    // A side table for that many takes under half the memory at which the slots get counters.
    const u64 few_counters = buckets.slot_count() / 160 + twin_limit;
    return {buckets,
            side_table(layout.buffers[2].as<Entry>()),
            layout.section<Cuckoo::Counts>(0, 1),
            layout.param("limit"),
            twin_limit,
            counters,
            low_bits(counter_bits),
            few_counters};
}

// For a caller that holds the filter.
bool has_few_counters(PyObject* described) {
    const Layout layout(described);
    const Cuckoo filter = bind_cuckoo(layout);
    return filter.counters && filter.counters->in_use <= filter.few_counters;
}

// Copies the entries to an empty table, and counts them.
u64 move_side(std::span<const Entry> old, std::span<Entry> empty) {
    const SideTable side = side_table(empty);
    u64 moved = 0;
    for (const Entry& entry : old) {
        if (!entry.copies) continue;
        Entry* free = side.seek(entry.bucket, entry.fingerprint);
        require(free, "the new side table is too small");
        *free = entry, ++moved;
    }
    return moved;
}

// Adds another filter's keys. Nobody else may use this filter, or change the other, meanwhile.
void absorb(Structure<Cuckoo>& self, PyObject* described) {
    const Layout layout(described);
    const Cuckoo other = bind_cuckoo(layout);
    for (u64 next = 0;; self.make_room()) {
        Cuckoo& filter = self.view(Access::write);
        require(filter.buckets.slot_count() == other.buckets.slot_count(), "the shapes differ");
        bool done = false;
        without_gil([&] { done = filter.absorb(other, next); });
        if (done) return;
    }
}

Ref make_type() {
    return make_deleting_type<Cuckoo, bind_cuckoo>("maybeset._native.cuckoo.Cuckoo",
                                                   {method<absorb>("_absorb")});
}

}  // namespace

PyMODINIT_FUNC PyInit_cuckoo() {
    return make_module(
        "maybeset._native.cuckoo",
        {function<move_side>("move_side"), function<has_few_counters>("has_few_counters")},
        {make_type});
}

}  // namespace maybeset
