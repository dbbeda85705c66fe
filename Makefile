PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BUILT_FROM := pyproject.toml setup.py $(wildcard src/ptxlab/*/native/*.[ch] src/ptxlab/*/native/*.txt)

.PHONY: demo test clients lint bench docs record setup clean

demo: $(VENV)/.nvrtc
	$(BIN)/python examples/demo.py

test: setup
	$(BIN)/pytest -n auto

clients:
	tests/clients/install $(VENV)/clients
	PTXLAB_CLIENTS=1 $(VENV)/clients/bin/pytest -n auto --confcutdir tests/clients tests/clients

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	$(BIN)/python benchmarks/run.py

docs: setup
	$(BIN)/python tests/evidence_page.py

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
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$(subst .,,$(@F))]'
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

clean:
	rm -rf $(VENV) build dist src/*.egg-info src/ptxlab/_engine/native/*.so src/ptxlab/_driver/lib
