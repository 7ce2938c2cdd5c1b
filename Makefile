PYTHON ?= python3
KAFKA_PORT ?= 9092
export KAFKA_PORT
# The tests and benchmarks start the command hundreds of times, and each start would compile it anew.
unexport PYTHONDONTWRITEBYTECODE

BIN := .venv/bin
PIP := -m pip install --quiet --disable-pip-version-check --no-deps
# An editable install copies these, so a change to one needs a new install.
PACKAGED := $(shell find contracts schemas/clickhouse)

.PHONY: demo install test chaos lint format bench kafka kafka-stop schemas pins

demo: install  ## Simulated freight traffic through the whole pipeline
	@$(BIN)/shadowlane demo

install: .venv/.installed  ## Put the shadowlane command in .venv/bin

test: .venv/.dev
	$(BIN)/pytest -n 4 --dist loadgroup $(ARGS)

chaos: .venv/.dev  ## The long set of fault tests
	$(BIN)/pytest -n 2 --chaos -m chaos $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: .venv/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

bench: .venv/.bench .cache/peers/.installed
	$(BIN)/python -m benchmarks $(ARGS)

kafka:  ## Apache Kafka on 127.0.0.1:$(KAFKA_PORT)
	@deploy/kafka/broker.sh start

kafka-stop:
	@deploy/kafka/broker.sh stop

schemas: install  ## Write schemas/*.schema.json from the models
	$(BIN)/python -m shadowlane.cli.schemas schemas

COMPILE := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
pins:  ## Resolve requirements/*.txt again; needs uv
	$(COMPILE) pyproject.toml --all-extras -o requirements/base.txt
	$(COMPILE) pyproject.toml --all-extras --group dev -c requirements/base.txt -o requirements/dev.txt
	$(COMPILE) --group bench -c requirements/dev.txt -o requirements/bench.txt
	$(COMPILE) requirements/peers.in -o requirements/peers.txt

.venv/.base: requirements/base.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Shadowlane needs Python 3.11+: make PYTHON=python3.11")'
	@echo "Installing into .venv; the first time takes a minute or two..." >&2
	@$(PYTHON) -m venv .venv
	@$(BIN)/python $(PIP) -r $<
	@touch $@

.venv/.installed: .venv/.base pyproject.toml $(PACKAGED)
	@$(BIN)/python $(PIP) --editable .
	@touch $@

.venv/.dev: requirements/dev.txt .venv/.installed
	@$(BIN)/python $(PIP) -r $<
	@touch $@

.venv/.bench: requirements/bench.txt .venv/.dev
	@$(BIN)/python $(PIP) -r $<
	@touch $@

# Quix Streams needs an older pydantic than ours, so it gets an environment of its own.
.cache/peers/.installed: requirements/peers.txt
	@$(PYTHON) -m venv .cache/peers
	@.cache/peers/bin/python $(PIP) -r $<
	@touch $@
