# Each target installs what it needs into .venv, at the versions in constraints.txt.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
FACTS := settings.ini setup.py pyproject.toml constraints.txt
# Chapters 4, 8e and 9 load other weights than the rest. A laptop with 8 GB must be able to run any chapter.
CHAPTERS := $(filter-out nbs/04_% nbs/08e_% nbs/09_%,$(sort $(wildcard nbs/0*.ipynb)))
SUPPORTING := nbs/index.ipynb $(addprefix nbs/,support data runs views app bench studies)
RUN_NOTEBOOKS := $(BIN)/python tests/capped.py 6 $(BIN)/python tests/notebooks.py
QUARTO := $(if $(shell command -v quarto),,micromamba run -p $(CURDIR)/.tools/quarto)

.PHONY: demo test lint exported chapters backends largest supporting pytest slow platforms study export outputs docs browser lab hooks

demo: .venv/.library
	$(BIN)/dietcoke ask sample:chelsea "What sound does this animal make?"

# Two jobs at a time, each on half of the cores, and the longest first.
test: .venv/.development
	OMP_NUM_THREADS=$$($(BIN)/python -c 'import os; print(max(1, os.cpu_count() // 2))') \
	  $(MAKE) -j 2 pytest chapters largest backends supporting lint exported

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Exports into a scratch folder, which also reveals modules that no notebook writes any more.
exported: .venv/.development
	@scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && mkdir "$$scratch/dietcoke_nb" \
	&& cp -R nbs pyproject.toml _quarto.yml "$$scratch" \
	&& cp -R dietcoke_nb/__init__.py dietcoke_nb/py.typed dietcoke_nb/samples dietcoke_nb/fitted "$$scratch/dietcoke_nb" \
	&& (cd "$$scratch" && $(BIN)/nbdev-export) && diff -r -x __pycache__ dietcoke_nb "$$scratch/dietcoke_nb" \
	|| { echo "dietcoke_nb differs from the notebooks: run make export"; exit 1; }

pytest: .venv/.development
	$(BIN)/pytest -q --ignore tests/browser -m "not slow"

# Ray, LAVIS, a real server, the wheel, every family of models, the studies, and other long tests.
slow: .venv/.development
	$(BIN)/pytest -q --ignore tests/browser -m slow

# Whether the requirements have wheels for Linux, macOS and Windows, at our lowest and highest Python.
platforms: .venv/.development
	$(BIN)/python tests/platforms.py

chapters: .venv/.development
	$(RUN_NOTEBOOKS) $(SAVE) --share $(CHAPTERS) nbs/guides

backends: .venv/.development
	$(RUN_NOTEBOOKS) $(SAVE) nbs/04_*.ipynb nbs/models

largest: .venv/.development
	$(RUN_NOTEBOOKS) $(SAVE) --share nbs/08e_*.ipynb nbs/09_*.ipynb

supporting: .venv/.development
	$(RUN_NOTEBOOKS) $(SAVE) $(SUPPORTING)

outputs: .venv/.development
	$(if $(NOTEBOOKS),$(RUN_NOTEBOOKS) --save $(NOTEBOOKS),$(MAKE) SAVE=--save chapters backends largest supporting)

# Runs every cell of a study, or of all of them. One whose records are whole only scores them again.
study: .venv/.development
	@for path in $(if $(NAME),nbs/studies/$(NAME).ipynb,$(wildcard nbs/studies/*.ipynb)); do \
	  echo "$$path"; $(BIN)/jupyter execute "$$path" || exit 1; \
	done

export: .venv/.development
	$(BIN)/ruff format --quiet .
	$(BIN)/nbdev-export

docs: .venv/.development $(if $(QUARTO),.tools/quarto/bin/quarto)
	$(RUN_NOTEBOOKS) --save nbs/guides/reference.ipynb nbs/guides/settings.ipynb
	$(BIN)/nbdev-clean --fname nbs/guides
	$(QUARTO) $(BIN)/nbdev-docs --n-workers 2
	@# Quarto loads jQuery and RequireJS from the web on any page with HTML output. None of ours needs them.
	@find _docs -name '*.html' -exec perl -pi -e 's#<script[^>]*(cdn\.jsdelivr\.net[^>]*>|>define\(.jquery[^<]*)</script>##g' {} +
	$(QUARTO) $(BIN)/nbdev-readme

browser: docs
	$(BIN)/pytest -q tests/browser

lab: .venv/.development
	$(BIN)/jupyter lab nbs

hooks: .venv/.development
	git config core.hooksPath .githooks
	git config merge.nbdev.driver '.venv/bin/nbdev-merge %O %A %B %P'

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(0 if (3, 11) <= sys.version_info[:2] <= (3, 14) else "Python 3.11 to 3.14 is needed: set PYTHON")'
	$(PYTHON) -m venv .venv

.venv/.library: $(FACTS) | .venv/pyvenv.cfg
	@echo "Installing dietcoke-nb into .venv. The first time takes a few minutes."
	$(INSTALL) --editable .
	@touch $@

.venv/.development: $(FACTS) | .venv/pyvenv.cfg
	@echo "Installing dietcoke-nb and its development tools into .venv. The first time takes a few minutes."
	$(INSTALL) --editable '.[dev,ray,server]'
	@touch $@ .venv/.library

.tools/quarto/bin/quarto:
	@command -v micromamba >/dev/null || { echo "The site needs Quarto (quarto.org), or micromamba to fetch it."; exit 1; }
	micromamba create --quiet --yes -p $(CURDIR)/.tools/quarto -c conda-forge quarto
	@touch $@
