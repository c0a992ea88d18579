#   make test-aarch64   cross-builds the C tests and runs them under qemu-user, with 64 KiB pages
#   make test-windows   the same for Windows x86-64, under Wine
# CTEST='-R NAME' or CTEST=--rerun-failed picks tests.
.PHONY: test-aarch64 test-windows

# A heap at a random address sometimes covers a page that Wine needs, and that process then fails to start.
test-windows: LAUNCH = $(FIXED_ADDRESSES)
test-aarch64 test-windows: test-%:
	@scripts/install-packages $*
	cmake --preset $* --log-level=WARNING
	cmake --build --preset $* --parallel $(JOBS)
	@$(LAUNCH) tests/system/cross/run $* --parallel $(JOBS) $(CTEST)
