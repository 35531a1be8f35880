PYTHON ?= $(shell command -v python$(shell cat .python-version) || echo python3)
BIN := .venv/bin
DATA ?= ../shared/data

.PHONY: demo test lint bench

demo: .venv/.core
	$(BIN)/anyview demo

test: .venv/.dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.peers
	$(BIN)/python benchmarks/throughput.py $(DATA)/photos/0c7ac4a8c9dfa802.png \
		$(DATA)/meshes/baseball/textured.obj
	$(BIN)/python benchmarks/classic.py $(DATA)/cifar10 --photos $(DATA)/photos/labels.csv
	$(BIN)/python benchmarks/render.py $(DATA)/meshes/baseball/textured.obj
	$(BIN)/python benchmarks/time_to_image.py $(DATA)/photos/labels.csv
	$(BIN)/python benchmarks/time_to_object.py $(DATA)/meshes/barrel/scene.gltf --target 130

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/.core

.venv/.peers: .venv/.dev
	$(BIN)/python -m pip install --quiet adversarial-robustness-toolbox foolbox
	$(BIN)/python -m pip install --quiet --no-deps torchattacks
	touch $@
