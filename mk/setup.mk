# `make setup GOAL...` installs the Debian packages that the goals need, then makes them.
# Without `setup` nothing is installed, and the build names what it lacks.

SETUP_GOALS := build $(or $(filter-out setup,$(MAKECMDGOALS)),demo test)
# test-cli and bench-NAME need what test and bench need.
SETUP_PACKAGES := $(sort $(foreach goal,$(SETUP_GOALS),\
	$(or $(PACKAGES_$(goal)),$(PACKAGES_$(firstword $(subst -, ,$(goal)))))))
DRY_RUN := $(findstring n,$(firstword -$(MAKEFLAGS)))

.PHONY: setup
setup:
	@:

# make brings an included file up to date before any goal, even with -j, and then starts afresh.
ifeq ($(filter setup,$(MAKECMDGOALS))$(MAKE_RESTARTS)$(DRY_RUN),setup)
include $(BUILD)/installed.mk
.PHONY: install-packages
install-packages:
	@SERVICES='$(SERVICE_PACKAGES)' mk/install-packages.sh $(SETUP_PACKAGES)
$(BUILD)/installed.mk: install-packages
	@mkdir -p $(@D) && touch $@
endif

$(LIB_OBJECTS) $(CLI_OBJECTS) $(GENERATED) $(BPF_OBJECTS): | $(BUILD)/checked
$(BUILD)/checked:
	@CC='$(CC) $(CPPFLAGS)' mk/check-packages.sh $(BUILD_PROGRAMS) $(BUILD_HEADERS)
	@mkdir -p $(@D) && touch $@
