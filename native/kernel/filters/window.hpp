// The window filter: cuckoo tables whose slots carry a three-bit tag, which names the epoch of the
// key's last add. Epochs are whole numbers, held in doubles so that no clock can overflow them.
#pragma once

#include <atomic>
#include <limits>
#include <numeric>
#include <vector>

#include "kernel/filters/cuckoo_buckets.hpp"

namespace maybeset {

// A key outlives the epoch of its add by five whole ones: from 1.02 to 1.23 windows in all.
inline constexpr double EPOCHS_PER_WINDOW = 4.9, LIVE_EPOCHS = 6;
inline constexpr unsigned TAG_BITS = 3, TAGS = 1 << TAG_BITS;

// Maps each tag to the epoch that it stands for.
struct Timeline {
    double epochs[TAGS];
    double now;  // the epoch of the last add
    u8 open;     // a bit for each tag in use
    u8 behind;   // a bit for each tag given out after the clock had stepped far back
    u8 current_tag, latest_tag;
    u8 blocked;   // set when no layer had room for a key
    u8 changing;  // set during adds, so it stays set if their process is killed

    unsigned current() const { return current_tag % TAGS; }
    unsigned latest() const { return latest_tag % TAGS; }
    bool is_open(unsigned tag) const { return open >> tag & 1; }
    bool is_behind(unsigned tag) const { return behind >> tag & 1; }

    // Returns whether a clock that had stepped back has been put right. The keys added meanwhile
    // then count as added in the latest epoch.
    bool caught_up(unsigned tag, double epoch) const {
        return is_behind(tag) && epoch >= epochs[latest()];
    }

    bool is_live(unsigned tag, double epoch) const {
        return epoch < epochs[caught_up(tag, epoch) ? latest() : tag] + LIVE_EPOCHS;
    }

    // Returns the new tag for a key that is added again. It never shortens the key's life.
    unsigned renewed(unsigned tag) const {
        if (epochs[tag] <= epochs[current()]) return current();
        return is_behind(tag) ? tag : latest();
    }
};

struct Window {
    struct Layer {
        Buckets buckets;
        u64* tagged;  // how many slots have each tag
        u64 limit;
        unsigned fingerprint_bits;

        u64 used() const { return std::accumulate(tagged, tagged + TAGS, u64(0)); }
        unsigned tag_at(u64 slot) const { return unsigned(buckets.get(slot) >> fingerprint_bits); }
        u64 value(Buckets::Home home, u64 tag) const {
            return tag << fingerprint_bits | home.fingerprint;
        }
    };

    std::vector<Layer> layers;
    Timeline* timeline;
    double epochs_per_second;

    // Marks the filter as being changed, for as long as it exists. Every `add` needs one. If the
    // mark was already set, a process was killed during an add, and the filter is repaired first.
    class Change {
    public:
        explicit Change(Window& filter) : timeline_(*filter.timeline) {
            if (timeline_.changing) [[unlikely]]
                filter.repair();
            timeline_.changing = 1;
            keep_order();
        }
        ~Change() { keep_order(), timeline_.changing = 0; }

    private:
        Timeline& timeline_;
    };

    void prefetch(Hash hash) const {
        for (const Layer& layer : layers) layer.buckets.prefetch(layer.buckets.home(hash));
    }

    bool contains(Hash hash, double epoch, size_t first_layer = 0) const {
        for (size_t index = first_layer; index < layers.size(); ++index) {
            const Layer& layer = layers[index];
            const auto home = layer.buckets.home(hash);
            if (layer.buckets.holds(home) &&
                timeline->is_live(layer.tag_at(*layer.buckets.find(home)), epoch))
                return true;
        }
        return false;
    }

    // Adds a key. `full` asks Python to add a layer if `blocked` is set, and otherwise to drop the
    // empty ones.
    Added add(Hash hash, double epoch) {
        if ((epoch != timeline->now || !timeline->open) && advance_to(epoch)) [[unlikely]]
            return Added::full;
        // A key goes to the first layer that has it or has room, so later layers empty over time.
        for (size_t index = 0; index < layers.size(); ++index) {
            const Layer& layer = layers[index];
            const auto home = layer.buckets.home(hash);
            if (layer.buckets.holds(home)) return renew(layer, home), Added::seen;
            const unsigned tag = timeline->current();
            if (layer.used() < layer.limit && layer.buckets.place(home, layer.value(home, tag))) {
                ++layer.tagged[tag];
                return Added(!contains(hash, epoch, index + 1));
            }
        }
        timeline->blocked = 1;
        return Added::full;
    }

private:
    // Stops the compiler from moving a store past this point, as the order matters after a kill.
    static void keep_order() { std::atomic_signal_fence(std::memory_order_seq_cst); }

    // Repairs the filter after a killed add. A slot changes in one store, and a fingerprint is
    // copied before its old slot is reused, so no key is lost. But a key may be there twice, the
    // counts may be off, and `advance_to` may be half done.
    [[gnu::cold, gnu::noinline]] void repair() {
        if (timeline->open) timeline->open |= 1 << timeline->latest();
        timeline->now = std::numeric_limits<double>::lowest();
        for (const Layer& layer : layers) {
            u64 tagged[TAGS] = {};
            const u64 width = layer.fingerprint_bits + TAG_BITS;
            for (u64 index = 0; index < layer.buckets.slot_count(); ++index) {
                const auto home = layer.buckets.home_of_slot(index);
                if (!home.fingerprint) continue;
                const unsigned tag = layer.tag_at(index * width);
                if (layer.buckets.copies(home) > 1 || !timeline->is_open(tag))
                    layer.buckets.set(index * width, 0);
                else ++tagged[tag];
            }
            std::copy_n(tagged, TAGS, layer.tagged);
        }
    }

    void renew(const Layer& layer, Buckets::Home home) {
        const u64 slot = *layer.buckets.find(home);
        const unsigned old_tag = layer.tag_at(slot), tag = timeline->renewed(old_tag);
        --layer.tagged[old_tag], ++layer.tagged[tag];
        layer.buckets.set(slot, layer.value(home, tag));
    }

    // Frees a tag. Its keys get the tag `heir` or, without one, are forgotten.
    void close(unsigned tag, std::optional<u64> heir) {
        for (const Layer& layer : layers) {
            if (!layer.tagged[tag]) continue;
            layer.buckets.replace_top_bits(tag, heir);
            if (heir) layer.tagged[*heir] += layer.tagged[tag];
            layer.tagged[tag] = 0;
        }
        keep_order();
        timeline->behind &= ~(1 << tag), timeline->open &= ~(1 << tag);
    }

    unsigned tag_for(double epoch) {
        Timeline& time = *timeline;
        unsigned runner_up = (time.latest() + 1) % TAGS;
        for (unsigned tag = 0; tag < TAGS; ++tag) {
            if (time.is_open(tag) && time.epochs[tag] == epoch) return tag;
            if (tag != time.latest() && time.epochs[tag] > time.epochs[runner_up]) runner_up = tag;
        }
        // At most five live tags are older than `epoch`, so with none free, these two are newer.
        if (time.open == low_bits(TAGS)) close(runner_up, time.latest());
        const unsigned tag = std::countr_one(time.open);
        time.epochs[tag] = epoch;
        keep_order();
        return tag;
    }

    // Moves to a new epoch: drops the expired keys, and finds a tag for `epoch`. Returns whether
    // the last of several layers is now empty.
    [[gnu::noinline]] bool advance_to(double epoch) {
        Timeline& time = *timeline;
        const unsigned latest = time.latest();
        for (unsigned tag = 0; tag < TAGS; ++tag) {
            if (!time.is_open(tag)) continue;
            if (!time.is_live(tag, epoch)) close(tag, {});
            else if (time.caught_up(tag, epoch) && tag != latest) close(tag, latest);
        }
        const double lag = time.open ? time.epochs[latest] - epoch : -1;
        // After a short step back, time stands still. A long one would stall forgetting for as
        // long, so its keys get tags of their own.
        if (lag >= 0 && lag < LIVE_EPOCHS) time.current_tag = u8(latest);
        else time.current_tag = u8(tag_for(epoch));
        if (lag < 0) time.latest_tag = time.current_tag;
        time.behind |= (lag >= LIVE_EPOCHS) << time.current();
        time.open |= 1 << time.current();
        time.now = epoch;
        return layers.size() > 1 && !layers.back().used();
    }
};

}  // namespace maybeset
