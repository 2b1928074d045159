PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
READY := .venv/.installed

ifneq ($(wildcard ../shared/data/mirror),)
export IMPROBABLE_MIRROR ?= $(abspath ../shared/data/mirror)
endif

.PHONY: book test audit release-check bench gpu-check install pins

book: $(READY)
	$(BIN)/improbable build $(ARGS)

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses 2 --dist worksteal $(ARGS)

audit: $(READY)
	$(BIN)/pytest -q -m audit $(ARGS)

release-check: $(READY)
	$(BIN)/pytest -q -m release $(ARGS)

bench: $(READY)
	for name in scoring engines busy next_words target_words tables decoding counting statistics memory miniatures build; do \
		$(BIN)/python benchmarks/bench_$$name.py || exit; done

gpu-check: $(READY)
	$(BIN)/python -m pytest -q -m cuda tests/library/lm/test_cuda.py
	$(BIN)/python benchmarks/bench_gpu.py

install: $(READY)

$(READY): requirements.txt pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(BIN)/python -V | grep -qF "Python $$(cat .python-version)." || \
		{ echo "The pins are for Python $$(cat .python-version). Delete .venv, and set PYTHON to that."; exit 1; }
	$(BIN)/pip install --quiet --requirement requirements.txt --editable ".[dev]"
	touch $@

# Pin what is installed now. A local suffix, as in torch's +cpu, exists on some indexes only,
# and torch chooses its own CUDA packages for the platform.
pins:
	{ echo "# The versions that make installs. Written by: make pins"; \
		$(BIN)/pip freeze --exclude-editable | sed 's/+.*//' \
		| grep -vE '^(nvidia-|cuda-|triton)'; } > requirements.txt
