// maybeset._native.rate_limiter: the sliding-window rate limiter.
#include "kernel/sketches/rate_limiter.hpp"

#include "binding/batch.hpp"
#include "binding/clock.hpp"
#include "kernel/prefetch_loop.hpp"

namespace maybeset {
namespace {

using Self = Structure<RateLimiter>;
using Verdict = RateLimiter::Verdict;

RateLimiter read_params(PyObject* params) {
    const RateLimiter limiter{nullptr,
                              nullptr,
                              0,
                              Layout::param<u32>(params, "limit"),
                              Layout::param(params, "tag_bytes"),
                              Layout::param<double>(params, "window")};
    require(limiter.limit > 0 && (limiter.tag_bytes == 8 || limiter.tag_bytes == 16),
            "it needs a limit, and tags of 8 or 16 bytes");
    return limiter;
}

RateLimiter bind(const Layout& layout) {
    RateLimiter limiter = read_params(layout.params());
    require(layout.buffers.size() == 2, "it needs two sections");
    limiter.slots = layout.buffers[1].size_bytes() / limiter.slot_bytes();
    require(limiter.slots > 0, "it needs slots");
    limiter.state = layout.section<RateLimiter::State>(0, 1);
    limiter.table = layout.section<u8>(1, limiter.slots * limiter.slot_bytes());
    return limiter;
}

u64 tick_at(const RateLimiter& limiter, double reading) {
    const std::optional<u64> tick = limiter.tick_at(reading);
    require(tick.has_value(), "the clock must give a finite number of seconds");
    return *tick;
}

void advance(RateLimiter& limiter, double reading) {
    limiter.advance(reading, tick_at(limiter, reading));
}

// Python checks anything but a plain, positive int.
u64 read_cost(Self& self, PyObject* cost) {
    int overflow;
    const long long plain =
        PyLong_CheckExact(cost) ? PyLong_AsLongLongAndOverflow(cost, &overflow) : 0;
    if (plain > 0) [[likely]]
        return u64(plain);
    return from_python<u64>(
        Ref(PyObject_CallMethod(self.object(), "_checked_cost", "(O)", cost)).get());
}

struct AllowMany {
    using Answer = u8;
    static constexpr Access access = Access::write;
    double reading;
    u64 cost;

    size_t operator()(RateLimiter limiter, const Hash* hashes, size_t size, size_t, u8* out) const {
        advance(limiter, reading);
        return pipeline(
            size, [&](size_t i) { limiter.prefetch(hashes[i]); },
            [&](size_t i) {
                const Verdict verdict = limiter.allow(hashes[i], cost);
                out[i] = verdict == Verdict::allowed;
                return verdict != Verdict::crowded;
            });
    }

    void refused(Self& self) const { self.make_room(); }
};

bool allow(Self& self, PyObject* key, PyObject* given_cost) {
    const Hash hash = hash_key(self.state.hasher, key);
    const u64 cost = read_cost(self, given_cost);
    const double reading = read_clock(self.object());
    for (;; self.make_room()) {
        const Verdict verdict = self.use(Access::write, [=](RateLimiter limiter) {
            return advance(limiter, reading), limiter.allow(hash, cost);
        });
        if (verdict != Verdict::crowded) return verdict == Verdict::allowed;
    }
}

Ref allow_many(Self& self, PyObject* source, PyObject* cost) {
    return Batch(self, AllowMany{read_clock(self.object()), read_cost(self, cost)}, true)
        .run(source, 1);
}

// It changes nothing, but only a writer's lock keeps other processes out of a `shared` table.
double retry_after(Self& self, PyObject* key, PyObject* given_cost, bool shared) {
    const Hash hash = hash_key(self.state.hasher, key);
    const u64 cost = read_cost(self, given_cost);
    const double reading = read_clock(self.object());
    return self.use(shared ? Access::write : Access::read, [=](const RateLimiter& limiter) {
        return limiter.wait(hash, cost, reading, tick_at(limiter, reading));
    });
}

// It takes the same lock as `retry_after`.
u64 remaining(Self& self, PyObject* key, bool shared) {
    const Hash hash = hash_key(self.state.hasher, key);
    const double reading = read_clock(self.object());
    return self.use(shared ? Access::write : Access::read, [=](const RateLimiter& limiter) {
        return limiter.remaining(hash, tick_at(limiter, reading));
    });
}

void reset(Self& self, PyObject* key) {
    const Hash hash = hash_key(self.state.hasher, key);
    self.use(Access::write, [=](RateLimiter limiter) { limiter.reset(hash); });
}

u64 slot_bytes(PyObject* params) { return read_params(params).slot_bytes(); }

// These two are for a caller that holds the layouts.
u64 count_live(PyObject* described) { return bind(Layout(described)).count_live(); }

void move_live(PyObject* old, PyObject* empty) {
    const Layout from(old), to(empty);
    bind(to).take_live(bind(from));
}

Ref make_type() {
    prepare_clock();
    return make_structure_type<RateLimiter, bind>(
        "maybeset._native.rate_limiter.Limiter",
        {method<allow>("_allow"), method<allow_many>("_allow_many"),
         method<retry_after>("_retry_after"), method<remaining>("_remaining"),
         method<reset>("_reset")});
}

}  // namespace

PyMODINIT_FUNC PyInit_rate_limiter() {
    return make_module("maybeset._native.rate_limiter",
                       {function<slot_bytes>("slot_bytes"), function<count_live>("count_live"),
                        function<move_live>("move_live")},
                       {make_type});
}

}  // namespace maybeset
