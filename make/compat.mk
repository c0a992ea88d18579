#   make test-compat      checks the C, Python and command-line interfaces against the last release; part of test-python
#   make record-release   records them as released, in tests/system/compat/released

.PHONY: test-compat record-release

test-compat: COMPAT = -m pytest tests/system/compat
record-release: COMPAT = tests/system/compat/compat_record.py
test-compat record-release: all wheel
	"$(VENV)/bin/python" -m pip install --quiet --force-reinstall --no-deps dist/*.whl
	HEADRACE_BUILD="$(CURDIR)/build" "$(VENV)/bin/python" $(COMPAT)
