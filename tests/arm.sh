#!/bin/sh
# Builds the C kernel for aarch64 with GCC and with Clang, and runs its tests under emulation.
# It needs micromamba, and Debian's gcc-aarch64-linux-gnu, clang and qemu-user.
set -eu
python=$PWD/build/arm/python
if [ ! -x "$python/bin/python" ]; then
    micromamba create --yes --no-pyc --prefix "$python" --platform linux-aarch64 --channel conda-forge python=3.13
fi
python3 -m pip install --quiet --no-compile --upgrade --only-binary :all: --python-version 3.13 \
    --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 --target "$python/lib/python3.13/site-packages" \
    array-api-compat matplotlib ml_dtypes numpy pandas prettytable pyarrow pytest
flags=$(sed -n 's/^FLAGS = "\(.*\)"/\1/p' setup.py)
hot="count_block count_directly sum_scores sum_as_bytes read_labels read_argmax read_one_hot read_cuts
    read_ranks read_weights as_floats take_runs"

for compiler in aarch64-linux-gnu-gcc "clang --target=aarch64-linux-gnu"; do
    echo "== $($compiler --version | head -n 1)"
    tree=build/arm/${compiler%% *}
    rm -rf "$tree" && mkdir -p "$tree"
    git ls-files cmcore backends benchmarks tests pyproject.toml | xargs cp --parents -t "$tree"
    kernel=$tree/backends/cmcore_backends/kernels/cpu
    $compiler $flags -Wall -Wextra -Werror -shared -fPIC -I "$python/include/python3.13" \
        "$kernel"/csrc/*.c -o "$kernel/_cpu.abi3.so"

    aarch64-linux-gnu-objdump --disassemble --no-show-raw-insn "$kernel/_cpu.abi3.so" > "$tree/code"
    for name in $hot; do
        # Loads and moves use these registers without any vector loop, so only arithmetic counts.
        found=$(sed -n "/<$name[.a-z0-9]*>:/,/^$/p" "$tree/code" |
            grep -cE '\s(f?cm[a-z]+|[su]m(ax|in)|shll2?)\s+v[0-9]+\.' || true)
        echo "$name: $found vector comparisons and the like"
        [ "$found" -gt 0 ]
    done

    (cd "$tree" && CMCORE_TEST_FRAMEWORKS=numpy PYTHONPATH=.:backends \
        qemu-aarch64 -L /usr/aarch64-linux-gnu "$python/bin/python" -m pytest -q -p no:cacheprovider \
        -k "equals_the_portable_path or numpy-kernel" tests/backends/kernels/test_cpu_kernel.py \
        tests/contract/test_inputs.py tests/contract/test_known_answers.py)
done
