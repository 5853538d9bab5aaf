# The explorer's page is compiled into the command.

$(foreach variant,obj asan,$(BUILD)/$(variant)/src/fleet/explorer/reply.o): \
	$(wildcard src/fleet/explorer/page/*) src/format/flame/theme.css

FIREFOX_TESTS += tests/cli/explorer.bats
