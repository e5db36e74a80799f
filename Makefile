PYTHON ?= python3
BIN := .venv/bin
INSTALL := -m pip install --quiet --disable-pip-version-check --no-deps
COMPILE := $(BIN)/uv pip compile --quiet --universal --no-header --no-annotate

.PHONY: demo test test-lowest lint format bench lock

demo: .venv/.runtime
	@$(BIN)/timekept demo $(ARGS)

test: .venv/.dev .venv-sdk/.installed
	@scripts/install-servers
	$(BIN)/pytest --numprocesses 2 --dist worksteal $(ARGS)

# The tests again, with each direct dependency at its lower bound in pyproject.toml.
test-lowest: .venv/.dev .venv-sdk/.installed
	@scripts/install-servers
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-lowest
	$(BIN)/uv pip compile --quiet --python .venv-lowest --resolution lowest-direct --all-extras pyproject.toml \
		-o .venv-lowest/pins.txt
	$(BIN)/uv pip install --quiet --python .venv-lowest -r requirements/dev.txt --overrides .venv-lowest/pins.txt -e .
	.venv-lowest/bin/pytest --numprocesses 2 --dist worksteal $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/deptry adapters application domain projections

format: .venv/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: .venv/.dev
	$(BIN)/python -m benchmarks $(ARGS)

# Keeps the pinned versions where it can; `make lock ARGS=--upgrade` moves them.
lock: .venv/.dev
	$(COMPILE) $(ARGS) --python-version 3.11 pyproject.toml -o requirements/runtime.txt
	$(COMPILE) $(ARGS) --python-version 3.11 pyproject.toml --all-extras --group dev \
		-c requirements/runtime.txt -o requirements/dev.txt
	$(COMPILE) $(ARGS) --python-version 3.12 requirements/sdk.in -o requirements/sdk.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Timekept needs Python 3.11 or newer. Name one, as in: make demo PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml requirements/runtime.txt | $(BIN)/pip
	@echo "Installing Timekept into .venv"
	@$(BIN)/python $(INSTALL) -r requirements/runtime.txt -e .
	@touch $@

.venv/.dev: requirements/dev.txt | .venv/.runtime
	@echo "Installing the test and lint tools into .venv"
	@$(BIN)/python $(INSTALL) -r requirements/dev.txt
	@touch $@

# The Supervaizer SDK needs a newer Python than Timekept does, and has pins of its own.
.venv-sdk/.installed: requirements/sdk.txt | .venv/.dev
	@echo "Installing the Supervaizer SDK into .venv-sdk"
	@python=$$(scripts/find-sdk-python) && "$$python" -m venv --clear .venv-sdk
	@.venv-sdk/bin/python $(INSTALL) -r requirements/sdk.txt
	@touch $@
