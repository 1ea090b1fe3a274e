# Every target sets up what it needs in .venv, so a fresh machine needs only Python and make.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest -q -n auto --dist worksteal
BEHAVIOUR := $(addprefix tests/,language maths vectors cooperative programs jit derivatives tiles)
# The tests of generated CPU code run again for the kinds of x86 that are older than this machine.
OLDER_CPUS := $(if $(filter x86_64,$(shell uname -m)),x86-64)
OLDER_CPUS += $(shell grep -qs avx512bw /proc/cpuinfo && echo haswell)
CPU_CODE := $(addprefix tests/,language maths cooperative programs jit tiles) -k "cpu or test_batches"

# Many tests start a Python of their own, and only the modules that they import need compiling.
unexport PYTHONDONTWRITEBYTECODE
export PYTHONPYCACHEPREFIX := $(abspath $(VENV))/bytecode

DEVICES ?= cpu

.PHONY: demo selftest test behaviour packaging conformance lint bench clean

demo: $(VENV)/.has-emulator
	$(BIN)/python -m wootz demo

selftest: $(VENV)/.has-emulator
	$(BIN)/python -m wootz selftest

behaviour: $(VENV)/.has-test
	$(PYTEST) --devices $(DEVICES) $(BEHAVIOUR)

# For another version of Python: make packaging PYTHON=python3.14
packaging:
	$(PYTHON) scripts/try_packages.py

test: $(VENV)/.has-test
	for cpu in $(OLDER_CPUS); do WOOTZ_CPU=$$cpu $(PYTEST) --devices cpu $(CPU_CODE) || exit; done
	$(PYTEST) --ignore tests/conformance

conformance: $(VENV)/.has-test
	$(PYTEST) tests/conformance

lint: $(VENV)/.has-lint
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

bench: $(VENV)/.has-bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ROWS)

clean:
	rm -rf $(VENV) .cache build mandelbrot.png

$(VENV)/.has-%: pyproject.toml
	sh scripts/make_venv.sh $(VENV) $(PYTHON)
	$(BIN)/python -m pip install -q --no-compile -e ".[emulator,$*]"
	touch $@
