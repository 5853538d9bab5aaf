# The flame graph's page is compiled into the library.

$(foreach variant,obj asan fuzz,$(BUILD)/$(variant)/src/format/flame/html.o): \
	$(wildcard src/format/flame/*.css src/format/flame/page/*)

# `make test` drives the pages in Chromium, and this does the same in Firefox.
CI_GOALS += test-firefox
FIREFOX_TESTS += tests/cli/flame.bats

.PHONY: test-firefox
test-firefox: all workloads
	@KT_BROWSER=firefox $(BATS) $(FIREFOX_TESTS)
