#   make fuzz        runs each fuzzer for FUZZ_SECONDS, and keeps the inputs that it finds in build/fuzz/corpus
#   make test-fuzz   runs each for a fixed number of inputs from a fixed seed

FUZZ_SECONDS ?= 30
.PHONY: fuzz test-fuzz fuzzers

fuzzers: venv
	@scripts/install-packages fuzz
	cmake -S fuzz -B build/fuzz -G Ninja -DCMAKE_C_COMPILER=clang --log-level=WARNING
	cmake --build build/fuzz --parallel $(JOBS)
	"$(VENV)/bin/python" fuzz/seeds.py build/fuzz/seeds

fuzz: fuzzers
	$(FIXED_ADDRESSES) fuzz/run build/fuzz build/fuzz/corpus -max_total_time=$(FUZZ_SECONDS)

test-fuzz: fuzzers
	rm -rf build/fuzz/seeded
	$(FIXED_ADDRESSES) fuzz/run build/fuzz build/fuzz/seeded -seed=1 -runs=10000
