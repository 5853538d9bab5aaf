# `make bench-agent` sets the agent beside that of an earlier commit, built from git's history.

BASELINE := bfbdf04
BASELINE_TREE := $(BUILD)/baseline

bench bench-agent: $(BASELINE_TREE)/build/ktally

$(BASELINE_TREE)/build/ktally:
	@mkdir -p $(BASELINE_TREE)
	git archive --output=$(BASELINE_TREE).tar $(BASELINE)
	tar -xf $(BASELINE_TREE).tar -C $(BASELINE_TREE)
	$(MAKE) -C $(BASELINE_TREE) BUILD=build WERROR= build/ktally
