# `make test-fresh` tries the README's commands on the committed tree, in a bare root of each Debian
# release. It needs root, and is too slow for CI.

FRESH_RELEASES ?= 12 13
PACKAGES_test-fresh := debootstrap debian-archive-keyring git

.PHONY: test-fresh
test-fresh:
	@for release in $(FRESH_RELEASES); do tests/fresh-debian.sh -r $$release || exit; done
