PYTHON ?= python3
BIN := .venv/bin
# Generated code refuses a runtime older than its generator, so this one is deliberately old.
GENERATOR := grpcio-tools==1.66.2 mypy-protobuf==3.6.0
RELEASED := tests/compat/contract.binpb
JS := scripts/javascript
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.DEFAULT_GOAL := help
.PHONY: help demo serve test test-fast lint format proto check-proto release bench soak picture vendor

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-12s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

demo: .venv/.run ## Show work moving through a temporary server
	@$(BIN)/runwatch demo

serve: .venv/.run ## Serve runwatch.db on 127.0.0.1:50051, with HTTP on port 8080
	@$(BIN)/runwatch serve --http-listen 127.0.0.1:8080

# Without npm, the test that needs axe-core skips.
test: .venv/.dev $(if $(shell command -v npm),$(JS)/node_modules/.ready) ## Run every test
	$(BIN)/pytest -n 4 --dist worksteal

test-fast: .venv/.dev ## Run the quick tests, on SQLite alone
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow"

lint: .venv/.dev $(JS)/node_modules/.ready check-proto ## Check style, types, layers, the contract and generated files
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python scripts/blocking_twins.py --check
	$(BIN)/mypy
	$(BIN)/mypy tests/typing docs/examples
	PYRIGHT_PYTHON_IGNORE_WARNINGS=1 $(BIN)/pyright
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/buf lint protos
	$(BIN)/buf breaking protos --against $(RELEASED)
	$(BIN)/buf format --diff --exit-code protos
	$(JS)/check.sh

format: .venv/.dev $(JS)/node_modules/.ready ## Reformat the code and the protos, and regenerate the blocking client
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format .
	$(BIN)/python scripts/blocking_twins.py
	$(BIN)/buf format --write protos
	$(JS)/check.sh --write

proto: .venv-proto/.ready ## Regenerate the code and the reference that come from the protos
	scripts/generate_protos.sh .venv-proto/bin .

check-proto: .venv-proto/.ready
	@rm -rf build/proto && scripts/generate_protos.sh .venv-proto/bin build/proto
	@cd build/proto && find . -type f | while read -r file; do \
	  cmp -s "$$file" "../../$$file" || { echo "$$file is stale: run make proto"; exit 1; }; done

release: lint ## Add today's contract, Python names and flags to what must keep working
	$(BIN)/buf build protos --exclude-source-info --output $(RELEASED)
	$(BIN)/python -m tests.compat.surface

bench: .venv/.bench ## Measure Runwatch beside its peers; ARGS=--help lists the options
	$(BIN)/python -m benchmarks $(ARGS)

soak: .venv/.dev ## Check the guarantees through a long run of faults
	$(BIN)/python -m tests.faults.soak $(ARGS)

picture: .venv/.dev ## Redraw docs/watch.svg and docs/dashboard.png from the real things
	$(BIN)/python scripts/picture.py

vendor: $(JS)/node_modules/.ready ## Copy in the dashboard's libraries, at the versions in package.json
	node $(JS)/vendor.js

$(JS)/node_modules/.ready: $(JS)/package.json $(JS)/package-lock.json
	cd $(JS) && npm ci --ignore-scripts --loglevel error
	@touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/.run

.venv/.bench: pyproject.toml | .venv/.dev
	$(BIN)/pip install --quiet --editable '.[bench]'
	@touch $@

.venv-proto/.ready:
	$(PYTHON) -m venv .venv-proto
	.venv-proto/bin/pip install --quiet $(GENERATOR)
	@touch $@
