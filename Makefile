PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
C_FILES := $(wildcard src/ptxlab/*/native/*.[ch])
BUILT_FROM := pyproject.toml setup.py $(C_FILES) $(wildcard src/ptxlab/*/*/*.txt)
PROBED := 11.8 12.0 12.1 12.2 12.3 12.4 12.5 12.6 12.8 12.9 13.0 13.1 13.2 13.3 13.4 13.5
TESTED := 11.8,12.0,12.4,12.6,12.8,12.9,13.0,13.1,13.2,13.3,13.4,13.5
# Tests of the tools around the engine, of the checks, and those that choose their own tier or processor.
NOT_OF_KERNELS := clients pytorch docs libraries floors hazards whole seeing plugin tiers conform/test_bounds.py conform/test_evidence_page.py \
	conform/test_re* driver/test_builds.py driver/test_ex* test_bad_input.py test_cache.py test_containers.py \
	test_portability.py test_skip_count.py test_surroundings.py arithmetic/test_hosts.py
# For the sanitizers: the tests that work the C of the engine and the checks, and those of them with several host threads.
OF_THE_ENGINE := test_asynchrony.py test_clusters.py test_control_flow.py test_faults.py test_memory.py \
	test_new_instruction.py test_synchronisation.py test_tensor_copies.py test_cuda.py matrices/test_tensor_memory.py \
	tiers/test_giving_way.py tiers/test_packing.py tiers/test_shortcuts.py tiers/test_switching.py hazards
THREADED := test_api.py test_clusters.py test_faults.py test_memory.py test_synchronisation.py tiers/test_giving_way.py \
	tiers/test_switching.py hazards/test_threads.py
NEWEST := $(lastword $(PROBED))

.PHONY: demo test sanitize test-toolkits check-catalog catalog clients pytorch lint bench compare tables docs record setup clean

demo: $(VENV)/.nvrtc
	$(BIN)/python examples/demo.py

# The run of all tests comes last, so that its count of those skipped for want of outside data ends the output.
test: setup
	PTXLAB_TIER=2 $(BIN)/pytest -n auto $(NOT_OF_KERNELS:%=--ignore-glob='tests/%')
	PTXLAB_TIER=1 $(BIN)/pytest -n auto $(TEST_FLAGS)

# The same, with the tests that use a toolkit repeated over twelve.
test-toolkits: setup
	$(BIN)/ptxlab toolkit install 11.8 12.0 12.4 12.6 12.8 13.0
	$(BIN)/ptxlab toolkit install 12.9 --with nvrtc
	$(BIN)/ptxlab toolkit install 13.1 13.2 --with tileiras
	$(BIN)/ptxlab toolkit install 13.3 13.4 13.5 --with nvrtc,tileiras
	$(MAKE) test TEST_FLAGS="--ptxlab-toolkit=$(TESTED) --ptxlab-require=host,assembler $(TEST_FLAGS)"

# nvcc does not start under a sanitizer's runtime.
sanitize: setup
	tests/sanitize address,undefined $(BIN)/pytest -n auto -k 'not under_nvcc' $(OF_THE_ENGINE:%=tests/%)
	tests/sanitize thread $(BIN)/pytest -n auto $(THREADED:%=tests/%)

check-catalog: setup
	$(BIN)/ptxlab toolkit install 12.9 $(NEWEST)
	$(BIN)/ptxlab catalog --check --toolkit 12.9,$(NEWEST) --page docs/reference/catalog.md

# CATALOG_FLAGS=--only-new is enough after adding forms.
catalog: setup
	$(BIN)/ptxlab toolkit install $(PROBED)
	$(BIN)/ptxlab toolkit install $(NEWEST) --with nvvm,nvjitlink
	$(BIN)/ptxlab catalog $(PROBED:%=--toolkit %) --assemble --routes sm_80 --page docs/reference/catalog.md $(CATALOG_FLAGS)

clients:
	tests/clients/install $(VENV)/clients
	PTXLAB_CLIENTS=1 $(VENV)/clients/bin/pytest -n auto --confcutdir tests/clients tests/clients

pytorch:
	tests/clients/install $(VENV)/pytorch tests/pytorch/requirements.txt
	PTXLAB_CLIENTS=1 $(VENV)/pytorch/bin/pytest --confcutdir tests/pytorch tests/pytorch

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	$(BIN)/python benchmarks/run.py

# Beside PoCL and the other peers. It needs micromamba, and draws the README's chart.
compare: $(VENV)/pocl
	tests/clients/install $(VENV)/clients
	$(VENV)/clients/bin/pip install --quiet --disable-pip-version-check pyopencl ml_dtypes
	PYTHONPATH=benchmarks OCL_ICD_VENDORS=$(abspath $<)/etc/OpenCL/vendors \
		$(VENV)/clients/bin/python -m peers --chart docs/evidence/speed.svg

$(VENV)/pocl: | $(BIN)/pip
	micromamba create --yes --quiet --prefix $(abspath $@) --channel conda-forge pocl-cpu

tables: setup
	$(BIN)/ptxlab conform fit recordings/h200.binades.npz -o src/ptxlab/_isa/tables.json

docs: setup
	$(BIN)/python tests/evidence_page.py
	$(BIN)/python tests/picture.py
	$(BIN)/ptxlab catalog --page docs/reference/catalog.md

# All that is wanted from a GPU. It needs only Python, NumPy and the driver, and resumes if it is interrupted.
NAME ?= gpu
FOLDER ?= recordings
RECORD := PYTHONPATH=src $(PYTHON) -m ptxlab conform record

record: $(FOLDER)/$(NAME).ptxrec $(FOLDER)/$(NAME).binades.npz

%.ptxrec:
	$(RECORD) $@ $(RECORD_FLAGS)

%.binades.npz:
	$(RECORD) $@ --binades $(RECORD_FLAGS)

setup: $(VENV)/.dev

# An editable install with the extra that the stamp is named after. It also builds the C libraries.
$(VENV)/.nvrtc $(VENV)/.dev: $(BUILT_FROM) | $(BIN)/pip
	$(if $(filter .dev,$(@F)),PTXLAB_WERROR=1) $(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$(subst .,,$(@F))]'
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

clean:
	rm -rf $(VENV) build dist src/*.egg-info src/ptxlab/*/native/*.so src/ptxlab/_driver/lib
