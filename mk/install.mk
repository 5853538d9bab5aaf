# `make install` and `make uninstall`, with PREFIX and DESTDIR; `make deb` builds a package.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSUSERSDIR ?= $(PREFIX)/lib/sysusers.d
SYSCONFDIR ?= $(if $(filter /usr /usr/,$(PREFIX)),/etc,$(PREFIX)/etc)
DEB_MAINTAINER ?= The ktally developers <root@localhost>

AGENT_UNIT := packaging/systemd/ktally-agent.service
AGENT_CONFIG := packaging/systemd/agent.ini
# They keep their places, so that the links between them work.
DOCUMENTS := $(wildcard *.md) LICENSE $(sort $(shell find docs examples include \
	$(addprefix packaging/,clickhouse grafana kubernetes prometheus systemd) -type f 2>/dev/null))

INSTALLED_COMMAND = $(DESTDIR)$(BINDIR)/ktally
INSTALLED_PAGE = $(DESTDIR)$(DATADIR)/man/man1/ktally.1
INSTALLED_COMPLETION = $(DESTDIR)$(DATADIR)/bash-completion/completions/ktally
INSTALLED_UNIT = $(DESTDIR)$(UNITDIR)/$(notdir $(AGENT_UNIT))
INSTALLED_USER = $(DESTDIR)$(SYSUSERSDIR)/ktally.conf
INSTALLED_CONFIG = $(DESTDIR)$(SYSCONFDIR)/ktally/$(notdir $(AGENT_CONFIG))
INSTALLED_DOCUMENTS = $(DESTDIR)$(DATADIR)/doc/ktally

.PHONY: install uninstall deb

$(BUILD)/ktally.1: $(BUILD)/ktally $(wildcard packaging/manual/*)
	packaging/manual/make-page.sh $< > $@

# A configuration belongs to its operator: it is never replaced, and removed only if unchanged.
install: $(BUILD)/ktally $(BUILD)/ktally.1 install-library
	install -D -m 755 $(BUILD)/ktally '$(INSTALLED_COMMAND)'
	install -D -m 644 $(BUILD)/ktally.1 '$(INSTALLED_PAGE)'
	install -D -m 644 packaging/bash/ktally.bash '$(INSTALLED_COMPLETION)'
	sed -e 's|/usr/bin/ktally|$(BINDIR)/ktally|g' -e 's|/etc/ktally|$(SYSCONFDIR)/ktally|g' \
		$(AGENT_UNIT) | install -D -m 644 /dev/stdin '$(INSTALLED_UNIT)'
	install -D -m 644 packaging/systemd/ktally.sysusers.conf '$(INSTALLED_USER)'
	test -e '$(INSTALLED_CONFIG)' || install -D -m 644 $(AGENT_CONFIG) '$(INSTALLED_CONFIG)'
	for file in $(DOCUMENTS); do install -D -m 644 $$file '$(INSTALLED_DOCUMENTS)'/$$file || exit; done

uninstall: uninstall-library
	$(RM) '$(INSTALLED_COMMAND)' '$(INSTALLED_PAGE)' '$(INSTALLED_COMPLETION)' '$(INSTALLED_UNIT)'
	$(RM) -r '$(INSTALLED_USER)' '$(INSTALLED_DOCUMENTS)'
	if cmp -s $(AGENT_CONFIG) '$(INSTALLED_CONFIG)'; then $(RM) '$(INSTALLED_CONFIG)' && \
		rmdir --ignore-fail-on-non-empty '$(DESTDIR)$(SYSCONFDIR)/ktally'; fi

DEB_DIR ?= $(BUILD)
deb: $(BUILD)/ktally $(BUILD)/ktally.1 library
	$(RM) -r '$(DEB_DIR)/deb-stage'
	umask 022 && $(MAKE) install DESTDIR='$(abspath $(DEB_DIR))/deb-stage' PREFIX=/usr \
		LIBDIR=/usr/lib/$$(dpkg-architecture -qDEB_HOST_MULTIARCH) UNITDIR=/lib/systemd/system
	packaging/debian/build.sh '$(DEB_DIR)/deb-stage' $(VERSION) '$(DEB_MAINTAINER)' \
		'$(DEB_DIR)'/ktally_$(VERSION)_$$(dpkg --print-architecture).deb
