// The one Python type template behind every filter and sketch.
//
// Python owns a structure's memory and describes it in a `maybeset.core.structure.Layout`. The
// kernel struct `S` is a view of that memory, which a module's `bind` function builds and checks.
#pragma once

#include <algorithm>

#include "binding/guard.hpp"
#include "binding/keys.hpp"
#include "binding/module.hpp"

namespace maybeset {

// The parameters and sections that a `bind` function reads. They may come from a hostile file, so
// `bind` must `require` everything that memory safety rests on.
class Layout {
public:
    explicit Layout(PyObject* layout)
        : hasher(make_hasher(Ref::share(layout).attribute("hash_key").get())),
          lock_fd(from_python<int>(Ref::share(layout).attribute("lock_fd").get())),
          params_(Ref::share(layout).attribute("params")) {
        const Ref sections(PySequence_Tuple(Ref::share(layout).attribute("sections").get()));
        for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(sections.get()); ++i) {
            buffers.emplace_back(PyTuple_GET_ITEM(sections.get(), i), PyBUF_SIMPLE);
        }
    }

    PyObject* params() const { return params_.get(); }

    template <class T = u64>
    static T param(PyObject* mapping, const char* name) {
        return from_python<T>(Ref(PyMapping_GetItemString(mapping, name)).get());
    }

    template <class T = u64>
    T param(const char* name) const {
        return param<T>(params(), name);
    }

    // Returns the section at `index`, which must hold exactly `count` items.
    template <class T>
    T* section(size_t index, u64 count) const {
        require(index < buffers.size(), "a section is missing");
        const std::span<T> items = buffers[index].as<T>();
        require(items.size() == count, "a section's size disagrees with the parameters");
        return items.data();
    }

    Hasher hasher;
    int lock_fd;  // of a file that processes share, or -1
    std::vector<Buffer> buffers;

private:
    Ref params_;
};

enum class Mode : u8 { closed, read_only, writable };

template <class S>
struct Structure {
    struct State {
        S view{};
        Hasher hasher;
        Mode mode = Mode::closed;
        Guard guard;
        std::vector<Buffer> buffers;
    };

    PyObject base;
    State state;

    PyObject* object() { return &base; }

    // Returns the kernel's view of the memory. The caller must have `access` from the guard, but
    // needs no GIL.
    [[gnu::always_inline]] S& view(Access access) {
        if (state.mode < (access == Access::write ? Mode::writable : Mode::read_only))
            [[unlikely]] {
            require(state.mode != Mode::closed, "this structure is closed");
            require(false,
                    "this structure is mapped read-only; load it without mmap=True, or copy() it");
        }
        return state.view;
    }

    // Runs `work(view)` under the guard, for a thread that holds the GIL.
    template <class Work>
    [[gnu::always_inline]] auto use(Access access, Work work) {
        return state.guard.run(access,
                               [&]() __attribute__((always_inline)) { return work(view(access)); });
    }

    // Asks Python to grow the structure. It raises if it cannot.
    [[gnu::cold, gnu::noinline]] void make_room() {
        Ref(PyObject_CallMethod(object(), "_make_room", nullptr));
    }
};

namespace structure_type {

template <class S, S (*Bind)(const Layout&)>
void attach(Structure<S>& self, PyObject* described) {
    auto& state = self.state;
    require(state.guard.held_for_writing(), "_attach needs a hold for writing");
    if (described == Py_None) {
        state.mode = Mode::closed;
        state.view = S{};
        state.guard.share_through(-1);
        state.buffers.clear();
        return;
    }
    Layout layout(described);
    const Buffer path(Ref::share(described).attribute("path").get(), PyBUF_SIMPLE);
    S view = Bind(layout);
    state.guard.share_through(layout.lock_fd, {path.data(), path.size_bytes()}, self.object());
    state.view = std::move(view);
    // Other threads read the hasher without the guard; growing must not write to it.
    if (state.mode == Mode::closed) state.hasher = layout.hasher;
    state.mode =
        std::ranges::any_of(layout.buffers, &Buffer::read_only) ? Mode::read_only : Mode::writable;
    state.buffers.swap(layout.buffers);
}

// These two implement entering and leaving a `maybeset.core.lock.Hold`.
template <class S>
Ref hold(Structure<S>& self, bool write, PyObject* entered) {
    self.state.guard.hold(Access(write));
    PyObject* result = PyObject_CallNoArgs(entered);
    if (!result) self.state.guard.let_go(Access(write));
    return Ref(result);
}

template <class S>
void let_go(Structure<S>& self, bool write, PyObject*, PyObject*, PyObject*) {
    self.state.guard.let_go(Access(write));
}

// The interpreter calls a C method directly only on the very type that declares it, so each Python
// subclass gets the inherited methods declared again.
inline PyObject* redeclare_methods(PyObject* subclass, PyObject*) {
    return at_boundary<PyObject*>(nullptr, [&] {
        auto* type = reinterpret_cast<PyTypeObject*>(subclass);
        PyTypeObject* native = type;
        while (!native->tp_methods) native = native->tp_base;
        for (PyMethodDef* method = native->tp_methods; method->ml_name; ++method) {
            const Ref inherited = Ref::share(subclass).attribute(method->ml_name);
            if (!Py_IS_TYPE(inherited.get(), &PyMethodDescr_Type)) continue;
            const Ref descriptor(PyDescr_NewMethod(type, method));
            if (PyObject_SetAttrString(subclass, method->ml_name, descriptor.get()) < 0)
                throw PythonError();
        }
        return Py_NewRef(Py_None);
    });
}

template <class S>
PyObject* allocate(PyTypeObject* type, PyObject*, PyObject*) {
    PyObject* object = type->tp_alloc(type, 0);
    if (object)
        new (&reinterpret_cast<Structure<S>*>(object)->state) typename Structure<S>::State();
    return object;
}

template <class S>
void deallocate(PyObject* object) {
    PyTypeObject* type = Py_TYPE(object);
    std::destroy_at(&reinterpret_cast<Structure<S>*>(object)->state);
    type->tp_free(object);
    Py_DECREF(type);
}

}  // namespace structure_type

// A base class for Python, with `_attach`, `_hold` and `_let_go` besides `methods`.
template <class S, S (*Bind)(const Layout&)>
Ref make_structure_type(const char* name, std::vector<PyMethodDef> methods,
                        objobjproc contains = nullptr) {
    using namespace structure_type;
    methods.insert(methods.end(),
                   {
                       method<attach<S, Bind>>("_attach"),
                       method<hold<S>>("_hold"),
                       method<let_go<S>>("_let_go"),
                       {"__init_subclass__", redeclare_methods, METH_NOARGS | METH_CLASS, nullptr},
                   });
    PyType_Slot slots[] = {
        {Py_tp_new, reinterpret_cast<void*>(allocate<S>)},
        {Py_tp_dealloc, reinterpret_cast<void*>(deallocate<S>)},
        {Py_tp_methods, method_table(std::move(methods))},
        {contains ? Py_sq_contains : 0, reinterpret_cast<void*>(contains)},
        {0, nullptr},
    };
    PyType_Spec spec = {name, sizeof(Structure<S>), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                        slots};
    return Ref(PyType_FromSpec(&spec));
}

}  // namespace maybeset
