#   make coverage   runs the C tests, with every fault of tests/system/faults, and reports the lines of src/ that they reach.
#                   build/coverage/report/index.html has each file.

.PHONY: coverage

coverage: test-tools
	@scripts/install-packages coverage
	cmake --preset release-tests --log-level=WARNING -B build/coverage -DHEADRACE_BENCH=OFF -DHEADRACE_ALL_FAULTS=ON \
		-DCMAKE_BUILD_TYPE=Coverage -DCMAKE_C_FLAGS_COVERAGE='-O1 --coverage -fprofile-update=atomic'
	cmake --build build/coverage --parallel $(JOBS)
	find build/coverage -name '*.gcda' -delete
	ctest --test-dir build/coverage --parallel $(JOBS) --output-on-failure
	mkdir -p build/coverage/report
	gcovr --filter src/ --print-summary --html-details build/coverage/report/index.html build/coverage/src
