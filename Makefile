PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/pip install --quiet
NATIVE := CMakeLists.txt $(wildcard native/*/*)
CXX_SOURCES = $(shell find native tests benchmarks -name '*.[ch]pp')

.PHONY: demo test lint format bench clean

demo: $(VENV)/.built
	$(BIN)/maybeset dedup examples/sample.jsonl --mode near -o build/demo
	@cat build/demo/.maybeset/removed.jsonl

test: $(VENV)/.built $(VENV)/.test
	$(BIN)/pytest --numprocesses auto $(TESTS)

lint: $(VENV)/.test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CXX_SOURCES)

format: $(VENV)/.test
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(CXX_SOURCES)

bench: $(VENV)/.built $(VENV)/.bench
	$(BIN)/python -m benchmarks $(SUITES) $(if $(CORPUS),--corpus $(CORPUS)) $(if $(WRITE),--write)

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

$(VENV)/.test $(VENV)/.bench: $(VENV)/.%: $(VENV)/.tools
	$(PIP) --group $*
	touch $@
