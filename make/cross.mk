#   make test-aarch64   cross-builds the C tests and runs them under qemu-user, with 64 KiB pages
#   make test-windows   the same for Windows x86-64, under Wine
# CTEST='-R NAME' or CTEST=--rerun-failed picks tests.
.PHONY: test-aarch64 test-windows

test-aarch64 test-windows: test-%:
	@scripts/install-packages $*
	cmake --preset $* --log-level=WARNING
	cmake --build --preset $* --parallel $(JOBS)
	@tests/cross/run $* --parallel $(JOBS) $(CTEST)
