PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --quiet --constraint constraints.txt
TREE := build/tree
FOLDERS := analysis cli daemon drivers simulators viewer

.PHONY: demo test test-install torture lint bench train tree

demo: .venv/run.installed
	$(BIN)/kayser demo $(ARGS)

# The tests start hundreds of processes: each would compile the source again, and spin up BLAS's
# threads on cores that are already full. Three at a time keep two cores busy while one waits.
test: export PYTHONDONTWRITEBYTECODE =
test: export OMP_NUM_THREADS = 1
test: .venv/test.installed
	$(BIN)/python -m pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

torture: .venv/test.installed
	$(BIN)/python -m pytest tests/torture --timeout 3600 $(ARGS)

# It installs into new environments, so it needs a package index.
test-install: .venv/test.installed
	$(BIN)/python -m pytest tests/install --timeout 900 $(ARGS)

# The CNNs are trained, and their tests run, only with torch.
train: .venv/train.installed

lint: .venv/lint.installed tree
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd $(TREE) && for platform in linux win32; do \
		../../$(BIN)/mypy --config-file ../../pyproject.toml --platform $$platform -p kayser || exit 1; \
	done
	cd $(TREE) && ../../$(BIN)/lint-imports ../../pyproject.toml --no-cache

# A forced OpenBLAS kernel can halve the speed of both sides.
bench: .venv/train.installed build/peers/installed
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE \
		$(BIN)/python -m benchmarks --peers build/peers/bin/python $(ARGS)

# mypy, import-linter and editors do not follow setuptools' mapping of folders to packages.
tree:
	rm -rf $(TREE) && mkdir -p $(TREE)/kayser
	for entry in core/*.py core/py.typed core/files core/protocol $(FOLDERS); do \
		ln -s ../../../$$entry $(TREE)/kayser/; \
	done

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/run.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	touch $@

.venv/%.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable ".[$*]"
	touch $@ .venv/run.installed

build/peers/installed: benchmarks/peers/requirements.txt constraints.txt
	$(PYTHON) -m venv build/peers
	build/peers/bin/python -m pip install --quiet --constraint constraints.txt --requirement $<
	touch $@
