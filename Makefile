PYTHON ?= python3
PROFILE ?= demo
BIN := .venv/bin

.PHONY: setup study lab test lint test-package test-notebooks notebooks

setup: .venv/.installed

# PySODMetrics, which the tests compare with, pins older NumPy and OpenCV than it needs.
.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -e ".[dev]"
	$(BIN)/pip install --no-deps pysodmetrics==1.6.2
	touch $@

study: setup
	$(BIN)/polyplab reproduce --profile $(PROFILE)

# The settings let an uploaded frame pass Jupyter's own limit of 10 MB, as a 4K PNG does.
lab: setup
	$(BIN)/jupyter lab --config=jupyter_lab.json --FileContentsManager.preferred_dir=notebooks

test: lint test-package test-notebooks

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-package: setup
	$(BIN)/pytest tests

# Like the tests, the demo must need no pretrained weights, not even ones downloaded earlier.
test-notebooks: setup
	HF_HUB_OFFLINE=1 HF_HUB_CACHE=$(CURDIR)/tests/no-weights $(BIN)/pytest --nbval notebooks

# Refresh the committed outputs and figures, from phantoms and reference scores only.
notebooks: setup
	rm -rf outputs/demo
	$(BIN)/jupyter nbconvert --to notebook --execute --inplace notebooks/*.ipynb \
		--ExecutePreprocessor.record_timing=False --ExecutePreprocessor.store_widget_state=False
	$(BIN)/python .ci/drop_widgets.py notebooks/*.ipynb
	cp outputs/demo/figures/*reference* figures/
	$(BIN)/python tests/screenshot.py
