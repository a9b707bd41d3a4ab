# Each target installs what it needs on Debian or Ubuntu; see scripts/setup.sh.
BIN := .venv/bin
# Hundreds of projects compile the same link and ports. Each core has a worker, so BLAS needs no threads.
PYTEST := OPENBLAS_NUM_THREADS=1 PATH="/usr/lib/ccache:$$PATH" CCACHE_DIR="$(CURDIR)/.compiler_cache" CCACHE_MAXSIZE=500M $(BIN)/pytest -q -n auto --dist worksteal
ALL_TESTS := tests/converter tests/emulator tests/compiler tests/unit
# Picks the cases of each sweep that `test` and `test-slow` run.
SEED := 0
C_FILES = $(shell find firmware tests -name '*.[ch]' -o -name '*.cpp')

.PHONY: demo test test-slow test-sweeps lint format docs benchmark costs lock setup setup-dev setup-converter

demo: setup
	$(BIN)/mcusplit demo

# Those with a script that prepares their files.
example-%: setup-dev
	cd examples/$* && ../../$(BIN)/python prepare*.py && ../../$(BIN)/mcusplit run --emulate

test: setup-dev
	$(PYTEST) --slice $(SEED) -m "not slow" tests/compiler tests/unit

# Every emulated core, the examples, models as TensorFlow's converter writes them, and the longer host tests.
test-slow: setup-converter
	$(PYTEST) --slice $(SEED) -m slow $(ALL_TESTS)

test-sweeps: setup-converter
	$(PYTEST) -m sweep $(ALL_TESTS)

lint: setup-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .win32_cache codegen firmware/hook
	$(BIN)/lint-imports
	$(BIN)/python scripts/operator_table.py --check
	$(BIN)/clang-format --dry-run --Werror $(C_FILES)

format: setup-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(C_FILES)

docs: setup
	$(BIN)/python scripts/operator_table.py

benchmark: setup-converter
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint requirements/converter.txt --group benchmark
	PYTHONPATH=tests $(BIN)/python benchmarks/run.py

costs: setup-dev
	PATH="/usr/lib/ccache:$$PATH" PYTHONPATH=tests $(BIN)/python scripts/fit_costs.py

LOCK := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml
lock:
	$(LOCK) --group dev --all-extras -o requirements/converter.txt
	$(LOCK) --group dev --extra onnx --constraint requirements/converter.txt -o requirements/dev.txt
	$(LOCK) --group install --constraint requirements/converter.txt -o requirements/runtime.txt

setup:
	@sh scripts/setup.sh runtime

setup-dev:
	@sh scripts/setup.sh dev

setup-converter:
	@sh scripts/setup.sh converter
