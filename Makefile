PYTHON ?= python3
BUILD_INPUTS := pyproject.toml setup.py $(wildcard backends/cmcore_backends/kernels/cpu/csrc/*)
FONTS := .venv/share/fonts

# Compiling the frameworks anew in each child process would add minutes to the tests.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test bench gallery gpu clean

demo: .venv-demo/installed
	.venv-demo/bin/python examples/digits.py

test: .venv/installed $(FONTS)
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	PYTHONPATH=backends .venv/bin/lint-imports --no-logo
	XDG_DATA_HOME=$(abspath .venv/share) .venv/bin/pytest -n 2 --dist worksteal

bench: .venv/installed
	.venv/bin/python -m benchmarks

gallery: .venv/installed $(FONTS)
	XDG_DATA_HOME=$(abspath .venv/share) .venv/bin/python examples/gallery.py docs/images

# Installs nothing: it is for machines that have the dependencies and no network.
gpu:
	$(PYTHON) -m tests.gpu

clean:
	rm -rf .venv .venv-demo build dist out *.egg-info backends/cmcore_backends/kernels/cpu/*.so

.venv-demo/installed: $(BUILD_INPUTS)
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --editable ".[demo]"
	touch $@

.venv/dependencies: tests/requirements.txt
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --no-compile --requirement $<
	touch $@

.venv/installed: .venv/dependencies $(BUILD_INPUTS)
	.venv/bin/pip install --quiet --editable .
	touch $@

# The plot tests need Noto Sans CJK. If the system lacks it, Debian's is unpacked into .venv.
$(FONTS): | .venv/dependencies
	sh tests/fetch_fonts.sh $@
