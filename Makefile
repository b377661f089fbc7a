PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/pip install --quiet
NATIVE := CMakeLists.txt $(wildcard native/*/*pp native/*/*/*pp)
CXX_SOURCES = $(shell find native tests benchmarks -name '*.[ch]pp')

# Between them, these reach every native function. Ctrl-C takes millions of keys to arrive.
ADDRESS_TESTS = tests/native_safety tests/fuzz tests/contract/test_api.py \
	tests/contract/test_keys.py tests/core/test_keys.py tests/lsm/test_index.py \
	tests/records/test_csv.py tests/records/test_jsonl.py tests/jvm/test_keys.py \
	tests/corpus/steps/test_words.py -k 'not ctrl_c'
THREAD_TESTS = tests/contract/test_threads.py tests/native_safety/test_races.py
THREAD_MODULES = blocks bloom core count_min counting cuckoo fuse index rate_limiter top_k window
ADDRESS_CHECKS = address,undefined,float-cast-overflow
SECONDS = 5

# Python is not instrumented, so a sanitizer's library must be loaded first. Python also leaves
# memory behind at exit; tests/native_safety/test_leaks.py looks for leaks instead.
# ThreadSanitizer starts its process again, which a script such as bin/pytest does not survive.
sanitized = SANITIZED_BUILD=$(abspath $(VENV))/$(1) PYTHONMALLOC=malloc \
	LD_PRELOAD="$(shell $(CXX) -print-file-name=$(2)) $(shell $(CXX) -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:malloc_context_size=0:quarantine_size_mb=32 \
	UBSAN_OPTIONS=print_stacktrace=1 \
	TSAN_OPTIONS=halt_on_error=1:suppressions=$(CURDIR)/tests/native_safety/races.supp \
	$(BIN)/python -m pytest -p native_safety.sanitized --capture=sys
build_sanitized = PATH="$(BIN):$$PATH" && \
	cmake -S . -B $(VENV)/$(1) -G Ninja -DMAYBESET_SANITIZE=$(2) -DPython_EXECUTABLE=$(BIN)/python && \
	ninja --quiet -C $(VENV)/$(1) $(3)

.PHONY: demo test test-here test-cluster docs sanitize fuzz lint format bench clean

demo: $(VENV)/.built
	$(BIN)/maybeset run examples/pretraining/pipeline.toml examples/pretraining/raw -o build/demo

# SYSTEM_TESTS=1 adds the tests that need Debian's programs, which .ci/run installs. Those on a Ray
# cluster wait much of the time, so they run beside the others.
test: $(VENV)/.built $(VENV)/.test
	$(MAKE) --no-print-directory --keep-going test-here \
		$(if $(SYSTEM_TESTS),$(if $(TESTS),,test-cluster --jobs 2 --output-sync))

test-here:
	$(BIN)/pytest --numprocesses auto $(if $(SYSTEM_TESTS),,-m 'not system') $(TESTS)

test-cluster: $(VENV)/.built $(VENV)/.test
	$(BIN)/python tests/support/offline.py $(BIN)/pytest -p no:cacheprovider tests/cluster

# A broken link or anchor fails the build.
docs: $(VENV)/.built $(VENV)/.docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build
	@echo "To read and search it: $(PYTHON) -m http.server -b 127.0.0.1 -d build/site"

sanitize: $(VENV)/.address $(VENV)/.thread $(VENV)/.built $(VENV)/.test
	$(call sanitized,address,libasan.so) --numprocesses auto $(ADDRESS_TESTS)
	$(call sanitized,thread,libtsan.so) $(THREAD_TESTS)

# For each target, SECONDS of cases or CASES of them, from the seed FIRST on. TARGET picks by name.
fuzz: $(VENV)/.address $(VENV)/.built $(VENV)/.test
	FUZZ_SECONDS=$(SECONDS) FUZZ_CASES=$(CASES) FUZZ_FIRST=$(FIRST) \
		$(call sanitized,address,libasan.so) --capture=no tests/fuzz -k '$(TARGET)'

lint: $(VENV)/.built $(VENV)/.test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CXX_SOURCES)

format: $(VENV)/.test
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(CXX_SOURCES)

bench: $(VENV)/.built $(VENV)/.bench
	$(BIN)/python -m benchmarks $(SUITES) $(if $(CORPUS),--corpus $(CORPUS)) \
		$(if $(LABELLED),--labelled $(LABELLED)) $(if $(WRITE),--write)

clean:
	rm -rf build $(VENV)

$(VENV)/.tools: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(PIP) 'pip>=25.1'
	$(PIP) --group build
	touch $@

# An editable install: only a change to native code needs another build, of what has changed.
$(VENV)/.built: $(VENV)/.tools $(NATIVE)
	PATH="$(BIN):$$PATH" $(PIP) --no-build-isolation --editable . \
		--config-settings build-dir=$(VENV)/build \
		--config-settings cmake.define.MAYBESET_WERROR=$(if $(CI),ON,OFF)
	touch $@

$(VENV)/.address: $(VENV)/.tools $(NATIVE)
	$(call build_sanitized,address,$(ADDRESS_CHECKS))
	touch $@

$(VENV)/.thread: $(VENV)/.tools $(NATIVE)
	$(call build_sanitized,thread,thread,$(THREAD_MODULES))
	touch $@

$(VENV)/.test $(VENV)/.bench $(VENV)/.docs: $(VENV)/.%: $(VENV)/.tools
	$(PIP) --group $*
	touch $@
