PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test check

# Train on the bundled sample, audit the run and label new text.
run: .venv/installed
	rm -rf build/demo
	$(BIN)/sottovoce simulate --out build/demo
	$(BIN)/sottovoce audit build/demo --report build/demo/report.html
	printf 'A wonderful stay, I loved it\nIt broke after a day, a waste of money\n' \
		| $(BIN)/sottovoce predict build/demo -

test: .venv/installed-dev
	$(BIN)/pytest -n 2

check: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
