// maybeset._native.cuckoo: the cuckoo filter.
#include "kernel/cuckoo.hpp"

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
    require(layout.buffers.size() == 3, "a cuckoo filter has three sections");
    return {bind_buckets(layout, 1, layout.params(), 0), side_table(layout.buffers[2].as<Entry>()),
            layout.section<Cuckoo::Counts>(0, 1), layout.param("limit"),
            layout.param("twin_limit")};
}

// Copies the entries to a larger, empty table, and counts them.
u64 move_side(std::span<const Entry> old, std::span<Entry> larger) {
    const SideTable side = side_table(larger);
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
    return make_module("maybeset._native.cuckoo", {function<move_side>("move_side")}, {make_type});
}

}  // namespace maybeset
