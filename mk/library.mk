# libktally, static and shared. Both show only the functions of include/ktally.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
OBJCOPY ?= objcopy

SONAME := libktally.so.0
SHARED_LIBRARY := libktally.so.$(VERSION)
API_INPUTS := $(filter $(BUILD)/obj/src/api/%,$(LIB_OBJECTS)) $(BUILD)/libktally-internal.a

.PHONY: library install-library uninstall-library
library: $(BUILD)/libktally.a $(BUILD)/$(SHARED_LIBRARY)
all: library

# In one object the internal names can be made local, so that they clash with none of a program's.
$(BUILD)/libktally.o: $(API_INPUTS)
	$(CC) -r -nostdlib -o $@ $^
	$(OBJCOPY) --wildcard --keep-global-symbol='ktally_*' --localize-hidden $@

$(BUILD)/libktally.a: $(BUILD)/libktally.o
	$(RM) $@
	$(AR) rcs $@ $<

$(BUILD)/$(SHARED_LIBRARY): $(API_INPUTS) src/api/libktally.map
	$(CC) $(KT_CFLAGS) $(LDFLAGS) -shared -o $@ $(API_INPUTS) -Wl,-soname,$(SONAME) \
		-Wl,--version-script=src/api/libktally.map,--no-undefined,--as-needed $(LIB_LIBS)

install-library: library
	install -D -m 644 -t "$(DESTDIR)$(INCLUDEDIR)/ktally" include/ktally/ktally.h
	install -D -m 644 -t "$(DESTDIR)$(LIBDIR)" $(BUILD)/libktally.a $(BUILD)/$(SHARED_LIBRARY)
	ln -sf $(SHARED_LIBRARY) "$(DESTDIR)$(LIBDIR)/$(SONAME)"
	ln -sf $(SONAME) "$(DESTDIR)$(LIBDIR)/libktally.so"
	sed -e 's|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|; s|@VERSION@|$(VERSION)|' \
		-e 's|@LIBS@|$(LIB_LIBS)|' src/api/ktally.pc.in | \
		install -D -m 644 /dev/stdin "$(DESTDIR)$(LIBDIR)/pkgconfig/ktally.pc"
	$(if $(DESTDIR),,-ldconfig)

uninstall-library:
	$(RM) -r "$(DESTDIR)$(INCLUDEDIR)/ktally"
	for name in libktally.a libktally.so $(SONAME) $(SHARED_LIBRARY) pkgconfig/ktally.pc; do \
		$(RM) "$(DESTDIR)$(LIBDIR)/$$name"; done
	$(if $(DESTDIR),,-ldconfig)
