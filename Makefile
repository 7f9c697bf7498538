# Each target first makes .venv and installs into it. ACCELERATOR is cuda, cuda12, tpu or cpu.
CUDA_VERSION := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA Version: \([0-9]*\).*/\1/p')
HAS_TPU := $(shell grep -ls 0x1ae0 /sys/class/accel/*/device/vendor /sys/bus/pci/drivers/vfio-pci/*/vendor)
ACCELERATOR ?= $(if $(CUDA_VERSION),$(if $(filter 12,$(CUDA_VERSION)),cuda12,cuda),$(if $(HAS_TPU),tpu,cpu))
PRESET ?= $(if $(filter cpu,$(ACCELERATOR)),breakout_cpu,breakout)
PYTHON ?= python3

UV := .venv-tools/bin/uv
BIN := .venv/bin
INSTALL := $(UV) pip install --quiet --compile-bytecode --python
comma := ,
EXTRAS := dev$(if $(filter-out cpu,$(ACCELERATOR)),$(comma)$(ACCELERATOR))

.PHONY: install train test test-slow test-oldest test-newest lock docs learn bench

install: .venv/installed-$(ACCELERATOR)

train: install
	$(BIN)/python -m dqn_jax.main --flagfile=$(PRESET).flags $(FLAGS)

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n 2 $(FLAGS)

test-slow: install
	$(BIN)/pytest -m slow -s $(FLAGS)

# The step's tests under the oldest JAX that is supported.
test-oldest: $(UV)
	$(UV) venv --quiet --allow-existing --python 3.12 .venv-oldest
	$(INSTALL) .venv-oldest -e . pytest jax==0.11.2 jaxlib==0.11.2
	.venv-oldest/bin/pytest $(patsubst %,tests/test_%.py,step update replay networks spreading)

test-newest: $(UV)
	$(UV) venv --quiet --clear --python 3.12 .venv-newest
	$(INSTALL) .venv-newest -e '.[dev]'
	.venv-newest/bin/pytest -n 2 $(FLAGS)

lock: $(UV)
	$(UV) pip compile --quiet --upgrade --no-header --no-annotate --universal --python-version 3.12 \
		--extra dev pyproject.toml --output-file constraints.txt

docs: install
	$(BIN)/python docs/write_flags.py > docs/flags.md

learn: install
	$(BIN)/python experiments/learning_checks.py $(FLAGS)

bench: install .venv-peers/installed
	$(BIN)/python experiments/bench/run.py --peer_python=.venv-peers/bin/python $(FLAGS)

# uv finds or fetches Python 3.12, whatever python3 is. It runs outside the clone, whose .python-version pyenv may lack.
$(UV):
	cd / && $(PYTHON) -m venv "$(CURDIR)/.venv-tools"
	.venv-tools/bin/pip install --quiet uv

.venv/installed-$(ACCELERATOR): pyproject.toml constraints.txt | $(UV)
	test -x $(BIN)/python || $(UV) venv --quiet --python 3.12 .venv
	$(INSTALL) .venv --constraints constraints.txt -e '.[$(EXTRAS)]'
	touch $@

.venv-peers/installed: experiments/bench/peers.txt
	cd / && $(PYTHON) -m venv "$(CURDIR)/.venv-peers"
	.venv-peers/bin/pip install --quiet -r $<
	touch $@
