# make bench METHOD=ensemble     also METHOD=a,b or all; DATASET= SEEDS=0,1,2 SEVERITIES=1,3,5
# make sweep STUDY=ovadia_mnist   a study and its report; takes the same variables
# LAUNCHER=local or slurm         spreads either over this machine or a cluster
# ARGS holds further arguments of the command behind the target.
METHOD ?= ensemble
STUDY ?= default
LAUNCHER :=

VENV := .venv
BIN := $(VENV)/bin
SUPPORTED := import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))
PYTHON ?= $(shell for python in python3 python3.13 python3.12 python3.11; do \
	$$python -c '$(SUPPORTED)' 2>/dev/null && echo $$python && break; done)

# cuda, cuda12 (for drivers before 580 and cards before Turing), tpu or cpu.
# Google's TPU chips show as PCI devices of vendor 1ae0 beside /dev/accel or vfio.
ifndef ACCELERATOR
ACCELERATOR := $(shell if nvidia-smi -L 2>/dev/null | grep -q '^GPU'; then \
		nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null \
		| awk -F, '$$1 + 0 < 580 || $$2 + 0 < 7.5 {old = 1} END {print (old || !NR) ? "cuda12" : "cuda"}'; \
	elif grep -qs 0x1ae0 /sys/bus/pci/devices/*/vendor \
		&& ls -d /dev/accel[0-9]* /dev/vfio/[0-9]* 2>/dev/null | grep -q .; then echo tpu; \
	else echo cpu; fi)
endif

# uv does not read pip's settings, so a mirror that pip knows of is passed on.
INDEX = $(or $(PIP_INDEX_URL),$(shell $(BIN)/pip config get global.index-url 2>/dev/null))
INSTALL = $(BIN)/uv pip install --quiet --compile-bytecode $(addprefix --default-index=,$(INDEX))

# The editable install links file by file, so it is made again when files come or go.
FILES := $(shell find bench configs datasets methods -type f -not -name '*.pyc' | sort | cksum | tr ' ' -)
INSTALLED := $(VENV)/installed-$(ACCELERATOR)-$(FILES)
OLDEST_TESTS := tests/datasets/images tests/datasets/readers tests/datasets/sources tests/datasets/tabular \
	tests/bench/comparison tests/bench/scoring/inputs tests/bench/settings tests/bench/store
comma := ,
EXTRAS := dev$(addprefix $(comma),$(filter-out cpu,$(ACCELERATOR)))

.PHONY: bench sweep report compare examples test lint speed install tfds test-tfds test-documents lock \
	local slurm tensorboard test-cuda test-devices test-faults test-launchers test-slurm \
	test-oldest check-device

HYDRA_local := joblib
HYDRA_slurm := submitit_slurm
$(if $(LAUNCHER),$(if $(HYDRA_$(LAUNCHER)),,$(error LAUNCHER must be local or slurm)))

SETTINGS = $(if $(DATASET),'dataset=$(DATASET)') $(if $(SEEDS),'seed=$(SEEDS)') \
	$(if $(SEVERITIES),'severities=[$(SEVERITIES)]') \
	$(addprefix hydra/launcher=,$(HYDRA_$(LAUNCHER))) $(ARGS)
BENCH = $(BIN)/shiftbench run -m 'method=$(METHOD)' $(SETTINGS)
SWEEP = $(BIN)/shiftbench run --study '$(STUDY)' \
	$(if $(filter command,$(origin METHOD)),'method=$(METHOD)') $(SETTINGS)
RESULTS_FOLDERS := import sys, yaml; \
	print(*{job["results_dir"] for job in yaml.safe_load_all(sys.stdin)}, sep="\n")
INSTALL_TFDS = echo "Installing shiftbench[tfds], with TensorFlow (1 GB), into $(VENV)" >&2 \
	&& $(INSTALL) --python $(VENV) --constraint constraints.txt --requirement pyproject.toml --extra tfds

# Status 3 says that the data needs TensorFlow, so a typo or decoded data never installs it.
with_tfds = $(1) || { status=$$?; test $$status = 3 || exit $$status; $(INSTALL_TFDS) && $(1); }

bench: install $(LAUNCHER)
	@$(call with_tfds,$(BENCH))

sweep: install $(LAUNCHER)
	@$(call with_tfds,$(SWEEP))
	@$(SWEEP) --show | $(BIN)/python -c '$(RESULTS_FOLDERS)' \
		| while read -r folder; do $(BIN)/shiftbench report --results="$$folder" || exit; done

report: install
	@$(BIN)/shiftbench report $(ARGS)

tfds: install
	@$(INSTALL_TFDS)

local slurm tensorboard: install
	@$(INSTALL) --python $(VENV) --constraint constraints.txt --requirement pyproject.toml --extra $@

compare: install
	@$(BIN)/shiftbench compare $(ARGS)

test: install
	$(BIN)/pytest --quiet --numprocesses 2 $(ARGS)

# Needs Debian's dataset-fashion-mnist, or FASHION_MNIST= a folder with its four files.
test-tfds: tfds
	$(BIN)/pytest --quiet -m tensorflow $(ARGS)

# PyTorch lies in a folder of its own, which only the examples see.
examples: install .venv-torch/installed
	rm -rf build/examples && mkdir -p build/examples
	cd build/examples && for example in ../../examples/*.py; do \
		PYTHONPATH=../../.venv-torch ../../$(BIN)/python $$example || exit; done
	cd build/examples && ../../$(BIN)/shiftbench run --config-dir ../../examples method=focal shift=none

# Needs chromium, pdflatex with booktabs, and pdftotext.
test-documents: install
	@$(INSTALL) --python $(VENV) --constraint constraints.txt --requirement pyproject.toml --extra browser
	$(BIN)/pytest --quiet -m browser $(ARGS)

test-devices: install
	JAX_NUM_CPU_DEVICES=4 $(BIN)/pytest --quiet -m devices tests/bench/core/test_devices.py $(ARGS)
	JAX_NUM_CPU_DEVICES=4 $(BIN)/pytest --quiet -m devices tests/bench/core/test_lowering.py $(ARGS)
	$(BIN)/pytest --quiet -m slow tests/methods $(ARGS)

# Compiles for an H100, with or without one. CUDA's libraries (5 GB) stay out of $(VENV).
test-cuda:
	@$(MAKE) --no-print-directory install VENV=.venv-cuda ACCELERATOR=cuda
	.venv-cuda/bin/pytest --quiet -m cuda $(ARGS)

test-faults: tensorboard
	$(BIN)/pytest --quiet -m slow tests/bench/runner/test_kills.py tests/bench/store $(ARGS)

test-launchers: local slurm
	$(BIN)/pytest --quiet -m slow tests/bench/launchers $(ARGS)

# Needs iproute2, and root or user namespaces.
test-slurm: slurm build/slurm/unpacked
	tests/slurm.sh build/slurm $(BIN)/pytest --quiet -m slurm tests/bench/launchers $(ARGS)

check-device: install
	@$(BIN)/python speed/check_device.py $(ARGS)

# The oldest versions that pyproject.toml allows of our own dependencies.
test-oldest: $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-oldest
	$(INSTALL) --python .venv-oldest --resolution lowest-direct .
	$(INSTALL) --python .venv-oldest hypothesis openpyxl pytest pytest-xdist
	.venv-oldest/bin/pytest --quiet --numprocesses 2 $(OLDEST_TESTS) $(ARGS)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy -p shiftbench
	$(BIN)/lint-imports --no-cache

speed: install .venv-peers/installed
	@$(BIN)/python speed/run.py --peers .venv-peers/bin/python $(ARGS)

# The accelerator extras need no lock: each JAX release pins its own plugins.
lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		$(addprefix --extra=,dev browser tfds local slurm tensorboard) pyproject.toml --output-file constraints.txt

install: $(INSTALLED) build/linked

$(BIN)/uv:
	@test -n "$(PYTHON)" || { echo "shiftbench needs Python 3.11 to 3.13; name one with PYTHON=" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check uv

build/linked:
	@mkdir -p build && touch $@

$(INSTALLED): pyproject.toml constraints.txt build/linked | $(BIN)/uv
	@echo "Installing shiftbench[$(EXTRAS)] into $(VENV)" >&2
	@$(INSTALL) --python $(VENV) --constraint constraints.txt --reinstall-package shiftbench \
		--editable '.[$(EXTRAS)]' --config-settings-package shiftbench:editable_mode=strict
	@rm -f $(VENV)/installed-* && touch $@

# Debian's packages are unpacked, not installed, which would set up services.
build/slurm/unpacked:
	rm -rf $(@D) && mkdir -p $(@D)
	cd $(@D) && apt-get -qq download $$(apt-get install --simulate --reinstall --no-install-recommends \
		slurmctld slurmd slurm-client slurm-wlm-basic-plugins munge | awk '/^Inst/ {print $$2}')
	cd $(@D) && for package in *.deb; do dpkg --extract $$package . && rm $$package || exit; done
	@touch $@

.venv-torch/installed: examples/requirements.txt | $(BIN)/uv
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --upgrade --target $(@D) \
		--constraint constraints.txt --requirement $<
	@touch $@

.venv-peers/installed: speed/requirements.txt | $(BIN)/uv
	$(BIN)/python -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@
