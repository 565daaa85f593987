PYTHON ?= python3
VENV ?= .venv
CONDA ?= micromamba
BIN = $(VENV)/bin

.PHONY: demo test test-slow test-cloud test-cluster test-notebook test-lowest test-torch lint docs bench clean

demo: $(VENV)/has-base out/corpus  ## the whole job, on the source of Python's standard library
	$(BIN)/tokenflow run configs/quickstart.yaml --overwrite
	$(BIN)/tokenflow verify out/demo/shards

test: $(VENV)/has-test
	$(BIN)/pytest -n auto --maxprocesses 8 --dist loadfile

test-slow: $(VENV)/has-test  ## kills jobs, installs other projects, drives Chromium
	$(BIN)/pytest -n auto --maxprocesses 8 --dist loadfile -m 'slow or thorough'

test-cluster: $(VENV)/has-test  ## needs Java 17, Maven, Slurm and munge
	$(BIN)/pytest -m cluster tests/pipelines/runners

# Google's libraries make Beam slow to import, so they get an environment of their own.
test-cloud:
	$(MAKE) VENV=$(VENV)-cloud $(VENV)-cloud/has-test,test-cloud,s3,dataflow
	$(VENV)-cloud/bin/pytest -m cloud tests/pipelines/runners

# PyTorch makes transformers slow to import. conda-forge's build needs no GPU libraries.
# It needs conda's C++ library, and a wheel that is imported first would load the system's.
test-torch: $(VENV)-torch/has-trl
	LD_LIBRARY_PATH=$(abspath $(VENV)-torch/lib) OMP_NUM_THREADS=1 \
		$(VENV)-torch/bin/python -m pytest -m torch $$(grep -rl --include='*.py' mark.torch tests)

$(VENV)-torch/has-trl: setup.py | $(BIN)/uv
	rm -rf $(VENV)-torch
	$(CONDA) create -q -y -p $(abspath $(VENV)-torch) --override-channels -c conda-forge python=3.12 pip pytorch-cpu
	$(BIN)/uv pip install -q --python $(VENV)-torch/bin/python $(TORCH) || $(VENV)-torch/bin/pip install -q $(TORCH)
	touch $@
TORCH = -e . hypothesis pytest safetensors torchdata trl

# What a new user has: a plain install and a kernel. -I keeps the checkout off the path.
test-notebook: | $(BIN)/uv
	rm -rf $(VENV)-notebook build
	$(PYTHON) -m venv $(VENV)-notebook
	$(BIN)/uv pip install -q --python $(VENV)-notebook --compile-bytecode --reinstall-package tokenflow $(NOTEBOOK) || $(VENV)-notebook/bin/pip install -q $(NOTEBOOK)
	$(VENV)-notebook/bin/python -I tests/run_notebook.py docs/tour.ipynb
NOTEBOOK = . ipykernel nbclient

# The quick tests, with each direct dependency at its lower bound, on the oldest Python if it is here.
# They compile the kernels anew, so they also check every index in them.
test-lowest: | $(BIN)/uv
	rm -rf $(VENV)-lowest
	export PYENV_VERSION=3.10 UV_PYTHON_DOWNLOADS=never; \
	  $(BIN)/uv venv -q --python 3.10 $(VENV)-lowest || $(PYTHON) -m venv $(VENV)-lowest
	$(BIN)/uv pip install -q --python $(VENV)-lowest --compile-bytecode --resolution lowest-direct -e '.[test]'
	NUMBA_BOUNDSCHECK=1 $(VENV)-lowest/bin/pytest -n auto --maxprocesses 8 --dist loadfile

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/has-docs  ## the manual as a site, in out/site
	$(BIN)/mkdocs build

bench: $(VENV)/has-bench  ## make bench ARGS="CORPUS [SUITE...]"
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf $(VENV) $(VENV)-* out build *.egg-info

# uv installs in seconds, but does not read pip's settings: where those matter, pip takes over.
$(VENV)/has-%: setup.py | $(BIN)/uv
	$(BIN)/uv pip install -q --python $(VENV) --compile-bytecode -e $(PACKAGE) || $(BIN)/pip install -q -e $(PACKAGE)
	touch $@
PACKAGE = '.$(if $(filter base,$*),,[$*])'

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q uv

out/corpus:
	$(PYTHON) -c 'import os, shutil; shutil.copytree(os.path.dirname(os.__file__), "$@", ignore=lambda folder, names: [name for name in names if not (name.endswith(".py") or "test" not in name and os.path.exists(f"{folder}/{name}/__init__.py"))])'
