#   make test-faults   injects every fault of tests/system/faults on the CPU and on each simulated device, under ASan and UBSan.
#                      make test runs a part of it.

.PHONY: test-faults

test-faults: test-tools
	cmake --preset asan --log-level=WARNING -B build/faults -DHEADRACE_ALL_FAULTS=ON
	cmake --build build/faults --parallel $(JOBS) --target test_faults
	$(FIXED_ADDRESSES) ctest --test-dir build/faults --parallel $(JOBS) --label-regex '^faults$$' --no-tests=error --output-on-failure
	@awk '/faults injected/ && !/in all/ { count[$$1] += $$2 } END { for (kind in count) print kind, count[kind] }' \
		build/faults/Testing/Temporary/LastTest.log | sort
