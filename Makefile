# Each of demo, test and bench sets up all that it needs: environment, packages and toolchain.
# The tests and benchmarks need ONNX Runtime, which has no build for a later Python yet.
PYTHON ?= $(or $(shell command -v python$(file < .python-version)),python3)
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
# The tests start Python hundreds of times, and each would compile all that it imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint lit fuzz bench reference toolchain browser cross

demo: toolchain
	$(BIN)/python examples/transformer_block.py

test: $(VENV)/.dev toolchain browser cross
	$(MAKE) --jobs=2 --output-sync lint lit
	$(BIN)/pytest -n 2 --dist worksteal

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

lit: $(VENV)/.dev
	$(BIN)/lit -sv tests/filecheck

fuzz: $(VENV)/.dev toolchain cross
	PYTHONPATH=tests/support OPENBLAS_NUM_THREADS=1 $(BIN)/python -m fuzzer $(ARGS)

bench: $(VENV)/.bench toolchain
	$(BIN)/python benchmarks/race.py $(ARGS)

reference: $(VENV)/.base
	$(BIN)/python scripts/write_reference.py > docs/reference.md

# Fetches LLVM only if none is found.
toolchain: $(VENV)/.base
	$(BIN)/treadle doctor --install

# The page that `treadle explain` writes is tested in Chromium: the one on PATH, or Playwright's.
browser: $(VENV)/.dev
	command -v chromium || $(BIN)/playwright install chromium

# The tests build for AArch64, and run the result and older x86 processors under emulation.
CROSS := qemu-user lld-22 libc6-dev-arm64-cross libgcc-12-dev-arm64-cross
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
cross:
	dpkg -s $(CROSS) >/dev/null 2>&1 || { $(SUDO) apt-get update -qq && \
	    $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $(CROSS); }

$(VENV)/.base: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

# Few of these packages' modules are ever imported, so compiling them all ahead is wasted time.
$(VENV)/.dev: $(VENV)/.base
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]'
	rm -f $(VENV)/.bench
	touch $@

# With its telemetry package present, OpenVINO reports its use over the network.
# The peers need an older NumPy than the tests, so installing either set undoes the other.
$(VENV)/.bench: $(VENV)/.base
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/pip uninstall --quiet --yes openvino-telemetry
	rm -f $(VENV)/.dev
	touch $@
