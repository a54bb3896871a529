PYTHON ?= python3
OLDEST_PYTHON ?= python3.10
NEWER_PYTHON ?= python3.13
VENV ?= .venv
BENCH_VENV ?= .venv-bench
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
IN_PARALLEL := --numprocesses 4 --dist loadgroup --no-loadscope-reorder

# Playwright drives a stock Firefox only if it is not much newer than that. This release goes with ESR 153.
FIREFOX_PLAYWRIGHT ?= 1.62.0

.PHONY: demo test test-fast test-firefox test-oldest test-newest lint bench pictures browser firefox

demo: $(VENV)/.demo
	$(BIN)/jupyter lab $(if $(filter 0,$(shell id -u)),--allow-root) $(LAB_OPTIONS) notebooks/quickstart.ipynb

test: $(VENV)/.dev browser
	$(BIN)/pytest $(IN_PARALLEL) $(PYTEST_OPTIONS)

test-fast: $(VENV)/.dev
	$(BIN)/pytest -m 'not slow' --ignore tests/browser --hypothesis-profile brief $(IN_PARALLEL) $(PYTEST_OPTIONS)

test-firefox: $(VENV)/.dev .venv-playwright-$(FIREFOX_PLAYWRIGHT) firefox
	PYTHONPATH="$(abspath .venv-playwright-$(FIREFOX_PLAYWRIGHT))" TEST_BROWSER=firefox \
		$(BIN)/pytest tests/browser $(PYTEST_OPTIONS)

# The same tests, with the lowest versions that pyproject.toml allows and with the latest.
test-oldest: .venv-oldest/.test browser
	PATH="$(abspath .venv-oldest/bin):$$PATH" pytest $(IN_PARALLEL) $(PYTEST_OPTIONS)

test-newest: browser
	$(NEWER_PYTHON) -m venv .venv-newest
	.venv-newest/bin/python -m pip install --quiet --upgrade --upgrade-strategy eager --editable '.[test]'
	PATH="$(abspath .venv-newest/bin):$$PATH" pytest $(IN_PARALLEL) $(PYTEST_OPTIONS)

lint: $(VENV)/.dev node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

# A missed target exits with 1, after every part has run.
bench: $(VENV)/.dev $(BENCH_VENV)/.peers browser
	$(BIN)/python -m benchmarks --peers $(BENCH_VENV) $(BENCH_OPTIONS)

pictures: $(VENV)/.dev browser
	$(BIN)/python -m tests.browser.pictures docs/pictures

browser: $(VENV)/.dev
	@if command -v chromium >/dev/null || command -v chromium-browser >/dev/null; then :; \
	elif [ "$$(id -u)" = 0 ] && grep -qx ID=debian /etc/os-release 2>/dev/null; then \
		apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq chromium; \
	elif [ "$$(id -u)" = 0 ]; then $(BIN)/playwright install --with-deps chromium; \
	else $(BIN)/playwright install chromium; fi

firefox:
	@if command -v firefox-esr >/dev/null || command -v firefox >/dev/null; then :; \
	elif [ "$$(id -u)" = 0 ] && grep -qx ID=debian /etc/os-release 2>/dev/null; then \
		apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq firefox-esr; \
	else echo "Install Firefox first. On Debian, the package is firefox-esr." >&2; exit 1; fi

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[jupyterlab]'
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

.venv-oldest/.test: pyproject.toml tests/oldest_versions.py
	$(OLDEST_PYTHON) -m venv --clear .venv-oldest
	$(OLDEST_PYTHON) tests/oldest_versions.py > .venv-oldest/constraints.txt
	.venv-oldest/bin/python -m pip install --quiet --constraint .venv-oldest/constraints.txt --editable '.[test]'
	touch $@

.venv-playwright-%: | $(VENV)/.dev
	$(BIN)/python -m pip install --quiet --target $@ playwright==$*

$(BENCH_VENV)/.peers: benchmarks/peers.txt pyproject.toml
	$(PYTHON) -m venv $(BENCH_VENV)
	$(BENCH_VENV)/bin/python -m pip install --quiet --requirement benchmarks/peers.txt --editable .
	touch $@

node_modules/.package-lock.json: package-lock.json
	npm ci --silent --no-audit --no-fund
