# The front door. Each target sets up what it needs.
#   make          builds the library and build/headrace
#   make run      loads a small real model, or your own with MODEL=PATH
#   make ask      answers PROMPT='...' with the example engine; it takes MODEL=FOLDER and DEVICE=NAME too
#   make test     runs the C and Python tests: test-release, test-vendor and test-python
#   make lint     runs every formatter's check and every linter
#   make test-asan, make test-tsan   run the C tests under the sanitizers
#   make test-package   installs the wheel, and the last commit by its git URL, and uses each
#   make test-vllm, make test-sglang   test a plug-in inside the real engine, a large install that make test leaves out
#   make wheel    builds the sdist, and a manylinux wheel from it, in dist/
#   make format   rewrites the code as lint wants it
#   make test-aarch64, make test-windows   run the C tests under qemu-user and Wine; make test leaves them out
# The files in make/ describe their own targets.

VENV ?= build/venv
VLLM_VENV ?= build/vllm-venv
VLLM_RELEASE ?= 0.36.0
SGLANG_VENV ?= build/sglang-venv
SGLANG_RELEASE ?= 1.0.1
JOBS ?= $(shell nproc)
COMMAND = build/headrace
MAKEFLAGS += --no-print-directory

# Older sanitizer runtimes crash under the wide address randomisation of newer kernels.
FIXED_ADDRESSES = $(shell setarch -R true 2>/dev/null && echo setarch -R)

.PHONY: all run ask test lint format test-release test-asan test-tsan test-vendor test-python test-tools venv clean
.PHONY: wheel test-package
.PHONY: test-vllm test-sglang
.NOTPARALLEL:

all:
	@scripts/install-packages build
	cmake --preset release --log-level=WARNING
	MAKEFLAGS=-s cmake --build --preset release --parallel $(JOBS)

run: all
	@scripts/run-model "$(COMMAND)"

# The prompt is free text, so neither make nor the shell may expand it.
unexport PROMPT
ask: export QUESTION := $(or $(value PROMPT),What is the capital of France?)
ask: all
	@examples/llm/ask.sh build/ask-venv --model="$${MODEL:-}" --device="$${DEVICE:-auto}" -- "$$QUESTION"

test: test-release test-vendor test-python

lint: venv configure-release-tests
	scripts/lint "$(VENV)" build/release-tests $(JOBS)

format: venv
	scripts/c-files | xargs "$$(command -v clang-format-14 || echo clang-format)" -i
	"$(VENV)/bin/ruff" format .

test-release: compile-release-tests
	ctest --preset release-tests --parallel $(JOBS)

test-asan test-tsan: test-%: compile-%
	$(FIXED_ADDRESSES) ctest --preset $* --parallel $(JOBS)

test-vendor: venv compile-release-tests
	PYTHON="$(VENV)/bin/python" tests/driver/vendor/run build/release-tests

wheel: venv
	scripts/make-wheel "$(VENV)"

test-python: wheel compile-release-tests
	"$(VENV)/bin/python" -m pip install --quiet --force-reinstall --no-deps dist/*.whl
	OMP_NUM_THREADS=1 HEADRACE_BUILD="$(CURDIR)/build/release-tests" "$(VENV)/bin/python" -m pytest tests \
		--ignore tests/system/package --numprocesses $(JOBS) --dist loadfile

test-package: wheel
	"$(VENV)/bin/python" -m pytest -ra tests/system/package

test-vllm: test-tools
	tests/python/engines/run vllm "$(VLLM_RELEASE)" "$(VLLM_VENV)"

test-sglang: test-tools
	tests/python/engines/run sglang "$(SGLANG_RELEASE)" "$(SGLANG_VENV)"

configure-%: test-tools
	cmake --preset $* --log-level=WARNING

compile-%: configure-%
	cmake --build --preset $* --parallel $(JOBS)

test-tools:
	@scripts/install-packages build test

venv: test-tools
	@scripts/make-venv "$(VENV)"

include $(wildcard make/*.mk)

clean:
	rm -rf build dist
