# The explorer's page is compiled into the command.

$(foreach variant,obj asan,$(BUILD)/$(variant)/src/fleet/explorer/reply.o): \
	$(wildcard src/fleet/explorer/page/*) src/format/flame/theme.css

# `make test-explorer` drives it in Chromium and in Firefox.
CI_GOALS += test-explorer

.PHONY: test-explorer
test-explorer: all
	@KT_BROWSER=chromium $(BATS) tests/browser/explorer.bats
	@KT_BROWSER=firefox $(BATS) tests/browser/explorer.bats
