PYTHON ?= python3
BIN := .venv/bin
MARK := not slow
INSTALLED := .venv/.installed
REFERENCE := tests/reference/node_modules/.package-lock.json

.PHONY: install demo test test-plain test-stack test-slow chaos fuzz bench contract check reference

install: $(INSTALLED)

demo: install
	$(BIN)/peerloom demo $(ARGS)

# The tests on Kafka and Spark mostly wait for batches, so the others run beside them.
test: install reference
	$(if $(ARGS),$(BIN)/pytest -m "$(MARK)" $(ARGS),$(MAKE) -j2 -k test-plain test-stack)

test-plain: install reference
	nice $(BIN)/pytest -m "$(MARK)" --ignore tests/stack

test-stack: install reference
	$(BIN)/pytest -m "$(MARK)" tests/stack --durations 10

test-slow:
	$(MAKE) test MARK=slow

chaos: install
	PYTHONPATH=$(CURDIR)/tests $(BIN)/python -m chaos $(ARGS)

fuzz: install
	$(BIN)/pip install --quiet --constraint constraints.txt atheris
	PYTHONPATH=$(CURDIR)/tests $(BIN)/python -m fuzz $(ARGS)

bench: install reference
	$(BIN)/python benchmarks/run.py $(ARGS)

contract: install
	for topic in commands results delivered directory dead; do \
		$(BIN)/peerloom contract $$topic > docs/contract/v1/$$topic.json || exit; done
	PYTHONPATH=$(CURDIR)/tests $(BIN)/python -m support.cli_reference > docs/cli.md

check: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/basedpyright
	.ci/imports

# Without Node.js the tests against reference peers are skipped, and say so.
reference: $(if $(shell command -v npm),$(REFERENCE))

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

$(REFERENCE): tests/reference/package-lock.json
	cd tests/reference && npm ci --loglevel=error
