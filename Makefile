# Both targets need only Python 3.11 to 3.14, and install what else they need into .venv.
#   make audit [DATA=file] [ARGS="-k 5 --metric cosine"]
#   make test [PYTEST_ARGS="tests/inputs -x"]

PYTHON = python3
VENV = .venv
DATA =
ARGS =
PYTEST_ARGS =
# A pair that belongs together.
TORCH = torch==2.13.0
TRITON = "triton==3.7.1; sys_platform == 'linux'"

BIN = $(VENV)/bin
DIGITS = $(VENV)/digits.npz

.PHONY: audit test lint pytest

# Through the environment, a path keeps its spaces, quotes and dollar signs.
audit: export AUDITED := $(or $(value DATA),$(DIGITS))
audit: $(VENV)/installed-all $(if $(value DATA),,$(DIGITS))
	@$(BIN)/python -m dhub audit "$$AUDITED" $(if $(value DATA),,--key X --labels y) $(ARGS)

# Without cached bytecode, each of the tests' many processes would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

test: lint pytest

lint: $(VENV)/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: $(VENV)/installed-test
	$(BIN)/python -m pytest -n 2 $(PYTEST_ARGS)

$(BIN)/pip:
	@"$(PYTHON)" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))' || \
		{ echo "dhub needs Python 3.11 to 3.14. Name one, as in PYTHON=python3.12." >&2; exit 1; }
	"$(PYTHON)" -m venv $(VENV)

$(VENV)/installed-all: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable ".[all]"
	@touch $@

# pip would search for minutes for a boto3 that suits both moto and s3fs.
# PyTorch comes first and from pip, which takes a build without CUDA's gigabytes if its settings offer one.
$(VENV)/installed-test: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/python -m pip install --quiet --no-deps --no-compile $(TORCH)
	$(BIN)/python -m uv pip install --quiet --python $(BIN)/python --editable ".[test]" $(TRITON)
	@touch $@

$(DIGITS): | $(VENV)/installed-all
	@$(BIN)/python -c 'import numpy, sklearn.datasets as s; d = s.load_digits(); numpy.savez("$@", X=d.data, y=d.target)'
