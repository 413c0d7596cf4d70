# `make` installs varlib into the active Python environment; `make PYTHON=...` picks another.
PYTHON ?= $(shell command -v python >/dev/null 2>&1 && echo python || echo python3)
FROM_CHECKOUT = PYTHONPATH="$(CURDIR)$${PYTHONPATH:+:$$PYTHONPATH}" $(PYTHON)
C_FILES = $(shell find src tests -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh')

.PHONY: all build test test-peers test-kernels test-oldest-cuda test-gpu cuda-sim cublas-sim \
	demo bench bench-gpu lint format stubs clean

all:
	@$(PYTHON) tools/install.py test
	@$(MAKE) --no-print-directory build

build:
	$(PYTHON) setup.py --quiet build_ext --inplace

test: all
	$(PYTHON) -m pytest

test-peers:
	@$(PYTHON) tools/install.py test,peers
	@$(MAKE) --no-print-directory build
	$(PYTHON) -m pytest tests/peers

# Other people's libraries, on PyTorch and under the alias. They go into a folder of their own.
# Options go in LIBRARIES: `make test-libraries LIBRARIES="--time pyro"`.
.PHONY: test-libraries
test-libraries: build/libraries/requirements.txt
	@$(PYTHON) tools/install.py test,peers
	@$(PYTHON) tools/install.py examples
	@$(MAKE) --no-print-directory build
	PYTHONPATH="$(CURDIR)/build/libraries" $(PYTHON) tests/libraries $(LIBRARIES)

build/libraries/requirements.txt: tests/libraries/requirements.txt
	rm -rf $(@D)
	$(PYTHON) -m pip install --quiet --no-deps --target $(@D) --requirement $<
	cp $< $@

# Options go in FUZZ: `make fuzz FUZZ="--target torch --seed 1000000 --scale 10"`, or `FUZZ=--help`.
.PHONY: fuzz
fuzz: all
	$(FROM_CHECKOUT) tests/fuzz $(FUZZ)

# These three work on copies of the checkout. Options go in TRY: `make test-all TRY="--jobs 2"`.
.PHONY: test-all test-install test-compilers
test-all:
	$(PYTHON) tools/try_pythons.py $(TRY)

test-install:
	$(PYTHON) tools/try_installs.py $(TRY)

test-compilers:
	@$(PYTHON) tools/install.py test
	$(PYTHON) tools/try_compilers.py $(TRY)

# These have builds of their own under build/, and install nothing. TESTS goes to pytest:
# `make sanitize TESTS="tests/memory/test_pool.py -x"`.
.PHONY: sanitize sanitize-quick coverage test-long
sanitize:
	$(PYTHON) tools/sanitize.py -m pytest -q $(TESTS)

# Three cases of each test, without the files that mostly start processes or compile CUDA kernels.
SLOW_WHEN_SANITIZED = gpu oom project ops/test_cuda.py optim/test_scipy.py \
	serialization/test_processes.py $(patsubst %,memory/test_%.py,collection eager_model) \
	$(patsubst %,runtime/test_%.py,command_line interpreters start_up)
sanitize-quick:
	$(PYTHON) tools/sanitize.py -m pytest -q --sample 3 $(SLOW_WHEN_SANITIZED:%=--ignore=tests/%) $(TESTS)

coverage:
	$(PYTHON) tools/c_coverage.py -m pytest -q $(TESTS)

# A million training steps of each of several kinds.
test-long: build
	VARLIB_TEST_STEPS=1000000 $(FROM_CHECKOUT) -m pytest -v tests/memory/test_long_runs.py

CUDA_TESTS = tests/gpu tests/ops/test_cuda.py tests/memory/test_allocators.py \
	$(patsubst %,tests/ops/test_%.py,scales masking degenerate_points)

# Every op's kernels on the simulated driver, and then as machine code for sm_80 and sm_90.
test-kernels: all
	VARLIB_TEST_KERNELS=all $(PYTHON) -m pytest -q --assemble-kernels $(CUDA_TESTS)

# Every op's kernels again, under the oldest cuda-python and NVRTC that varlib accepts. Those go into
# a folder of their own, where they hide the environment's.
OLDEST_CUDA = cuda-bindings==12.8.0 nvidia-cuda-nvrtc-cu12==12.8.61
WITH_OLDEST = PYTHONPATH="$(CURDIR)/build/oldest-cuda" $(PYTHON)
test-oldest-cuda: all build/oldest-cuda
	$(WITH_OLDEST) -c "from varlib.cuda import _compiler as c; assert c.version() == c.OLDEST_VERSION"
	VARLIB_TEST_KERNELS=all $(WITH_OLDEST) -m pytest -q $(CUDA_TESTS)

build/oldest-cuda:
	$(PYTHON) -m pip install --quiet --no-deps --target $@ $(OLDEST_CUDA)

# These two use the machine's own driver. They install nothing, so they need no network.
test-gpu: build
	VARLIB_TEST_KERNELS=all VARLIB_TEST_DRIVER=real $(FROM_CHECKOUT) -m pytest $(CUDA_TESTS)

bench-gpu: build
	$(FROM_CHECKOUT) benchmarks/cuda_device.py $(BENCH)

cuda-sim: build/cuda-sim/libcuda.so.1

# Moved into place, since two test runs may build it at once.
build/cuda-sim/libcuda.so.1: $(shell find tests/gpu/simulated_driver -name '*.[ch]')
	@mkdir -p $(@D)
	$(CC) -std=gnu11 -O2 -g -Wall -Wextra $(VARLIB_CFLAGS) -ffp-contract=off -frounding-math \
		-fPIC -fvisibility=hidden -shared -pthread \
		-Wl,-soname,$(@F) -Wl,-Bsymbolic $(filter %.c,$^) -lm -o $@.$$$$ && mv $@.$$$$ $@

cublas-sim: build/cuda-sim/cublas/libcublas.so.13 build/cuda-sim/cublas/libcublasLt.so.13

# cuda.pathfinder loads libcublasLt before libcublas, so the stand-in is built under both names.
build/cuda-sim/cublas/%: tests/gpu/simulated_cublas.c build/cuda-sim/libcuda.so.1
	@mkdir -p $(@D)
	$(CC) -std=gnu11 -O2 -g -Wall -Wextra $(VARLIB_CFLAGS) -fPIC -shared \
		-Wl,-soname,$(@F) -Wl,-Bsymbolic $^ -o $@.$$$$ && mv $@.$$$$ $@

# Where the active Python refuses installs, the demo gets an environment of its own in .venv.
demo:
	@python=$$($(PYTHON) tools/install.py test --or-venv) && \
	$(MAKE) --no-print-directory build PYTHON="$$python" && \
	"$$python" examples/rat43.py && echo && "$$python" examples/digits.py

# Options go in BENCH: `make bench BENCH="large --threads 4"`, or `BENCH=--help`.
bench: all
	$(PYTHON) benchmarks/run.py $(BENCH)

lint:
	@$(PYTHON) tools/install.py dev
	@$(MAKE) --no-print-directory build
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy
	$(PYTHON) tools/generate_stubs.py --check
	$(PYTHON) tools/generate_reference.py --check
	$(PYTHON) -m mypy.stubtest varlib --mypy-config-file pyproject.toml \
		--allowlist tools/stubtest_allowlist.txt
	@$(CLANG_FORMAT) --dry-run -Werror $(C_FILES) && echo "clang-format: no changes needed"

format:
	$(PYTHON) -m ruff format .
	@$(CLANG_FORMAT) -i $(C_FILES)

# The type stubs, the list of public names in tests/data, and the API reference in docs/api.
stubs: build
	PYTHONPATH=. $(PYTHON) tools/generate_stubs.py
	PYTHONPATH=. $(PYTHON) tools/public_api.py
	PYTHONPATH=. $(PYTHON) tools/generate_reference.py

clean:
	rm -rf build varlib/*.so

# The pinned one from the dev extra, whatever else is on the path.
CLANG_FORMAT = $(PYTHON) -c "import clang_format; clang_format.clang_format()"
