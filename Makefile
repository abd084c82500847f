PYTHON ?= python3
BUILD_INPUTS := pyproject.toml setup.py $(wildcard backends/cmcore_backends/kernels/cpu/csrc/*)
FONTS := .venv/share/fonts
CHROMIUM := .venv/share/chromium
BIOME := .venv/biome/node_modules/.bin/biome

# Compiling the frameworks anew in each child process would add minutes to the tests.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-quick test-tools lint test-slow test-oldest test-triton test-torch test-spark test-arm docs bench gallery gpu gpu-rehearsal clean

demo: .venv-demo/installed
	.venv-demo/bin/python examples/digits.py

test: .venv/installed
	XDG_DATA_HOME=$(abspath .venv/share) .venv/bin/pytest -n 2 --dist worksteal -m "not gpu and not slow"

# The core on NumPy, with no other framework installed.
QUICK_TESTS := $(addprefix tests/,counting accumulators test_docstrings.py io/test_version_2.py \
	$(addprefix contract/test_,accumulator.py class_options.py every_kind.py inputs.py known_answers.py))

test-quick: .venv-quick/installed
	CMCORE_TEST_FRAMEWORKS=numpy .venv-quick/bin/pytest -q -n 2 --dist worksteal \
		-m "not jax and not torch" $(QUICK_TESTS)

# Without these, the tests that need them are skipped.
test-tools: $(FONTS) $(CHROMIUM)

lint: .venv/installed $(BIOME)
	$(BIOME) check --error-on-warnings cmcore
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	PYTHONPATH=backends .venv/bin/lint-imports --no-logo

SLOW_TESTS ?= slow

test-slow: .venv/installed
	JAX_DISABLE_MOST_OPTIMIZATIONS=1 .venv/bin/pytest -n 2 --dist worksteal -m "$(SLOW_TESTS)"

# The core, NumPy and JAX at the oldest versions that pyproject.toml allows.
OLDEST_TESTS := $(addprefix tests/,model counting metrics statistics io display accumulators \
	contract files/test_logs.py backends/test_jax.py integrations/test_sklearn.py test_docstrings.py)

# Compiling takes most of JAX's time here. `test` keeps the defaults, and TensorFlow refuses these flags.
QUICK_XLA := --xla_force_host_platform_device_count=4 --xla_cpu_use_fusion_emitters=false \
	--xla_cpu_parallel_codegen_split_count=1 --xla_backend_optimization_level=0

test-oldest: .venv-oldest/installed
	XLA_FLAGS="$(QUICK_XLA)" CMCORE_TEST_FRAMEWORKS=numpy,jax XDG_DATA_HOME=$(abspath .venv/share) \
		.venv-oldest/bin/pytest -n 2 --dist worksteal -m "not torch and not slow" $(OLDEST_TESTS)

# The kernel on the oldest Triton that is allowed; `test` and `test-slow` have the newest.
test-triton: .venv/installed .venv-triton/installed
	PYTHONPATH=$(abspath .venv-triton) .venv/bin/pytest -n 2 --dist worksteal -k "$(TRITON_TESTS)" \
		tests/backends/kernels/test_triton.py

# Another PyTorch, whose compiler follows less Python. It takes several GB, so CI leaves it out.
TORCH ?= 2.6

test-torch:
	$(PYTHON) -m venv build/torch-$(TORCH)
	build/torch-$(TORCH)/bin/pip install --quiet "torch==$(TORCH).*" --editable . \
		hypothesis ml_dtypes pandas polars pyarrow pytest scikit-learn
	CMCORE_TEST_FRAMEWORKS=torch build/torch-$(TORCH)/bin/pytest -k "not jax and not tensorflow" \
		tests/contract tests/backends/test_compiled.py tests/backends/test_torch.py

# CI leaves these two out as well: one needs Java, and the other cross-compilers and an emulator.
test-spark:
	$(PYTHON) -m venv build/spark
	build/spark/bin/pip install --quiet --editable . pandas pyspark pytest
	SPARK_LOCAL_IP=127.0.0.1 PATH=$(abspath build/spark/bin):$$PATH python -m tests.integrations.spark_recipe

test-arm:
	sh tests/arm.sh

docs: .venv/installed
	.venv/bin/sphinx-build --quiet --fail-on-warning --fresh-env docs build/docs

bench: .venv/installed
	.venv/bin/python -m benchmarks

gallery: .venv/installed $(FONTS) $(CHROMIUM)
	MPLBACKEND=agg .venv/bin/python examples/digits.py
	.venv/bin/python -m tests.manual tutorial digits.png docs/images
	.venv/bin/python -m examples.screenshot out/digits.html docs/images/explorer.png
	XDG_DATA_HOME=$(abspath .venv/share) .venv/bin/python examples/gallery.py docs/images

# Installs nothing: it is for machines that have the dependencies and no network.
gpu:
	$(PYTHON) -m tests.gpu

gpu-rehearsal: .venv/installed
	JAX_DISABLE_MOST_OPTIMIZATIONS=1 .venv/bin/python -m tests.gpu --rehearse --out build/rehearsal

clean:
	rm -rf .venv .venv-* build dist out *.egg-info backends/cmcore_backends/kernels/cpu/*.so

.venv-demo/installed: $(BUILD_INPUTS)
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --editable ".[demo]"
	touch $@

.venv-quick/installed: $(BUILD_INPUTS)
	$(PYTHON) -m venv .venv-quick
	.venv-quick/bin/pip install --quiet --no-compile --editable . ml_dtypes pandas pytest pytest-xdist scikit-learn
	touch $@

.venv-oldest/installed: tests/requirements-oldest.txt $(BUILD_INPUTS)
	$(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/pip install --quiet --no-compile --requirement $< --editable .
	touch $@

# The interpreter of Triton 3.6 cannot run a loop on NumPy 2.4.
.venv-triton/installed: .venv/dependencies
	.venv/bin/pip install --quiet --no-compile --no-deps --upgrade --target .venv-triton "triton==3.6.*" "numpy<2.4"
	touch $@

.venv/dependencies: tests/requirements.txt
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --no-compile --requirement $<
	.venv/bin/pip install --quiet --no-build-isolation seqeval==1.2.2  # it fails to build in isolation
	touch $@

.venv/installed: .venv/dependencies $(BUILD_INPUTS)
	.venv/bin/pip install --quiet --editable .
	touch $@

# The plot tests need Noto Sans CJK. If the system lacks it, Debian's is unpacked into .venv.
$(FONTS):
	sh tests/fetch_fonts.sh $@

# So is Debian's Chromium, for the explorer's tests.
$(CHROMIUM):
	sh tests/fetch_chromium.sh $@

$(BIOME):
	npm install --silent --no-audit --no-fund --prefix .venv/biome @biomejs/biome@2.6.11
