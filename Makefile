# Needs only Python 3.11 or later. Each target installs what it uses into .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
# The tests start many processes, and each would compile the libraries again.
unexport PYTHONDONTWRITEBYTECODE
PARALLEL ?= --numprocesses 2 --dist loadfile
QUICK_PARALLEL ?= $(PARALLEL)
TORCH ?= torch==2.13.0
LOWEST ?= $(abspath $(VENV))/lowest
LOWEST_TESTS ?= tests

.PHONY: demo test test-slow test-lowest lint docs clean

demo: $(VENV)/.has-core
	"$(BIN)/ecb" demo

test: $(VENV)/.has-test
	"$(BIN)/pytest" $(QUICK_PARALLEL) -m "not slow" $(ARGS)

test-slow: $(VENV)/.has-test $(VENV)/.has-embed
	"$(BIN)/pytest" $(PARALLEL) -m slow $(ARGS)

# The quick tests, in an environment of its own, with the oldest version of all that users may install.
test-lowest: $(VENV)/bin/uv
	"$(BIN)/uv" venv --quiet --allow-existing --python "$(BIN)/python" "$(LOWEST)"
	"$(BIN)/uv" pip compile --quiet --python "$(BIN)/python" --resolution lowest-direct --no-deps \
		--extra formats --extra s3 --extra plots --extra dashboard --extra hpc pyproject.toml >"$(LOWEST)/floors.txt"
	"$(BIN)/uv" pip install --quiet --python "$(LOWEST)/bin/python" --constraint "$(LOWEST)/floors.txt" \
		--editable ".[test]"
	PATH="$(LOWEST)/bin:$$PATH" "$(LOWEST)/bin/pytest" $(PARALLEL) -m "not slow" $(LOWEST_TESTS) $(ARGS)

lint: $(VENV)/.has-dev
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

docs: $(VENV)/.has-docs
	NO_MKDOCS_2_WARNING=1 "$(BIN)/mkdocs" build --strict

clean:
	rm -rf "$(VENV)" site dist

$(VENV)/bin/uv:
	$(PYTHON) -m venv "$(VENV)"
	"$(BIN)/python" -m pip install --quiet uv

# PyPI's PyTorch for Linux brings gigabytes of CUDA. pip takes a CPU build in its place from wherever its
# settings name one, as PIP_EXTRA_INDEX_URL=https://download.pytorch.org/whl/cpu does.
$(VENV)/.has-embed: $(VENV)/torch-installed
$(VENV)/torch-installed: | $(VENV)/bin/uv
	"$(BIN)/python" -m pip install --quiet --no-compile "$(TORCH)"
	touch $@

# uv is far quicker, but does not read the pip settings that name a site's own mirror.
$(VENV)/.has-%: PACKAGE = .$(if $(filter core,$*),,[$*])
$(VENV)/.has-%: pyproject.toml | $(VENV)/bin/uv
	"$(BIN)/uv" pip install --quiet --python "$(BIN)/python" --editable "$(PACKAGE)" \
		|| "$(BIN)/python" -m pip install --quiet --editable "$(PACKAGE)"
	touch $@
