PYTHON ?= python$(shell cat .python-version)
RUN ?= runs/demo
BIN := .venv/bin
# uv compiles PyBullet while it installs the rest. Debug information and warnings only slow that.
INSTALL := CPPFLAGS='$(CPPFLAGS) -g0 -w -pipe' $(BIN)/uv pip install --python $(BIN)/python

export ROS_AUTOMATIC_DISCOVERY_RANGE := LOCALHOST
# uv installs no bytecode, so Python must be allowed to cache what it imports.
unexport PYTHONDONTWRITEBYTECODE
# A sourced ROS installation for another Python would shadow the wheels.
ifdef ROS_DISTRO
unexport PYTHONPATH LD_LIBRARY_PATH RMW_IMPLEMENTATION
endif

.PHONY: setup demo test test-time-sensitive test-computation lint bench

setup: .venv/.ready

$(BIN)/uv: .python-version
	@$(PYTHON) -c '' 2>/dev/null || { echo "$(PYTHON) was not found: install it, as with 'uv python install $$(cat $<)', or give PYTHON=/path/to/python."; exit 1; }
	@command -v $(CXX) >/dev/null || { echo "PyBullet needs a C++ compiler, and $(CXX) was not found: install one, as with 'sudo apt install g++'."; exit 1; }
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet uv
	@touch $@

.venv/.demo-ready: setup.py $(BIN)/uv
	@echo "Installing. The first time, PyBullet takes about six minutes to compile on two cores."
	$(INSTALL) --editable '.[ros]'
	@touch $@

.venv/.ready: setup.py $(BIN)/uv
	$(INSTALL) --compile-bytecode --editable '.[ros,onnx,ray,timm,test,dev]'
	@touch $@ .venv/.demo-ready

demo: .venv/.demo-ready
	$(BIN)/dagger-ros launch drive --run '$(RUN)'
	$(BIN)/dagger-ros report '$(RUN)' --bc

# Without this environment the cross-distribution test skips, or fails if CI is true.
.venv-jazzy/.ready: test/create_jazzy_environment.sh | $(BIN)/uv
	-PATH="$(CURDIR)/$(BIN):$$PATH" test/create_jazzy_environment.sh

# Time-sensitive tests mostly wait, so the others fill the gaps at idle priority.
test: setup .venv-jazzy/.ready
	$(BIN)/python -m compileall -q dagger_ros
	@$(MAKE) --no-print-directory --jobs 2 --keep-going test-time-sensitive test-computation

test-time-sensitive:
	$(BIN)/pytest -m time_sensitive --numprocesses 2 --maxschedchunk 1

# Its output is printed at the end, so that the two do not interleave.
test-computation:
	@output=$$(chrt --idle 0 $(BIN)/pytest -m 'not time_sensitive' --numprocesses 2 --dist worksteal 2>&1); \
	status=$$?; printf '%s\n' "$$output"; exit $$status

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# PARTS selects among the benchmarks; by default all run.
bench: setup
	$(INSTALL) --editable '.[bench]'
	$(BIN)/python -m benchmarks $(PARTS)
