# aiogram has no release for Python 3.15 yet, so 3.14 comes first. Choose another with `make PYTHON=...`.
PYTHON ?= $(shell for python in python3.14 python3.15 python3; do $$python -c '' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check

.PHONY: run test check bench dev programs constraints

# An environment from before an upgrade, whose Python is too old or gone, is made again.
ifneq ($(shell $(BIN)/python -B hushgate/__init__.py 2>/dev/null && echo usable),usable)
.PHONY: $(BIN)/pip .venv/.run .venv/.dev
endif

run: .venv/.run
	@exec $(BIN)/hushgate run $(ARGS)

test: dev programs
	$(BIN)/pytest --numprocesses auto --dist worksteal $(ARGS)

check: dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: dev
	$(BIN)/python -m benchmarks $(ARGS)

dev: .venv/.dev

programs:
	@sh tests/install-programs.sh

# Pins the newest versions that pyproject.toml allows.
constraints: | $(BIN)/pip
	$(BIN)/python -m venv --clear build/pins
	$(PIP) --python build/pins/bin/python install --editable '.[dev]' hatchling setuptools
	{ echo '# The versions that are tested. `make constraints` writes this file.'; \
	  build/pins/bin/pip freeze --exclude-editable; } > constraints.txt
	rm -r build/pins

# pip comes last into a new environment, so one that was left half made is made again.
$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "hushgate needs Python 3.14, and there is none on the path: install python3.14." >&2; exit 1; }
	@$(PYTHON) -B hushgate/__init__.py
	@$(PYTHON) -c 'import ensurepip, venv' 2>/dev/null || { echo "$(PYTHON) cannot make a virtual environment." \
		"On Debian and Ubuntu: sudo apt-get install python3-venv" >&2; exit 1; }
	$(PYTHON) -m venv --clear .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) install --constraint constraints.txt --editable .
	@touch $@

# The tests of installing take their packages from .venv/wheels, so that no test needs the network.
# http-ece comes only as source, and setuptools builds it.
.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) install --constraint constraints.txt --editable '.[dev]'
	$(PIP) download --constraint constraints.txt --dest .venv/wheels . hatchling setuptools
	@touch .venv/.run $@
