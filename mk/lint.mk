# `make lint` checks the sources without running them; `make format` lays out the C.

LINT := $(BUILD)/lint
SOURCE_FOLDERS = $(wildcard bench bpf examples include mk packaging src tests vmlinux)
sources_named = $(sort $(shell find $(SOURCE_FOLDERS) -type f \( $(1) \)))
LINT_C = $(call sources_named,-name '*.[ch]')
LINT_SHELL = .ci/run $(call sources_named,-name '*.sh' -o -name '*.bash' -o -name '*.bats')
TIDY_STAMPS := $(patsubst %,$(LINT)/%.tidy,$(filter %.c,$(LINT_C)))
NODE_TOOLS := $(LINT)/node_modules/.bin
LINTERS := lint-format lint-layers lint-shell lint-python lint-web lint-tidy

.PHONY: lint format $(LINTERS)
lint: $(LINTERS)

format:
	clang-format -i $(LINT_C)

lint-format:
	@clang-format --dry-run --Werror $(LINT_C)

lint-layers:
	@/usr/bin/python3 tests/lint/layers.py

lint-shell:
	@shellcheck --external-sources $(LINT_SHELL)

lint-python:
	@pyflakes3 tests/vm/run $(call sources_named,-name '*.py')

lint-web: $(NODE_TOOLS)
	@$</eslint --max-warnings 0 --config $(LINT)/eslint.config.mjs $(call sources_named,-path 'src/*.js')
	@$</stylelint --config $(LINT)/stylelint.config.mjs $(call sources_named,-path 'src/*.css')

$(NODE_TOOLS): $(wildcard tests/lint/*.json tests/lint/*.mjs)
	@mkdir -p $(LINT)
	cp $^ $(LINT)
	cd $(LINT) && npm ci --ignore-scripts --no-audit --no-fund

lint-tidy: $(TIDY_STAMPS)

TIDY_FLAGS = -std=gnu11 $(KT_CPPFLAGS)
$(LINT)/tests/inputs/python/%.tidy: TIDY_FLAGS += $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags python3))
$(LINT)/tests/inputs/php/%.tidy: TIDY_FLAGS += $(patsubst -I%,-isystem %,$(shell php-config --includes))
$(LINT)/tests/inputs/perl/%.tidy: TIDY_FLAGS += -isystem $(shell perl -MConfig -e 'print $$Config{archlibexp}')/CORE
$(LINT)/tests/inputs/java/%.tidy: TIDY_FLAGS += $(addprefix -isystem /usr/lib/jvm/default-java/,include include/linux)
$(LINT)/bpf/%.tidy: TIDY_FLAGS = $(BPF_CFLAGS)

$(LINT)/%.tidy: % .clang-tidy | $(GENERATED)
	@mkdir -p $(@D)
	@clang-tidy --quiet $< -- $(TIDY_FLAGS) -fno-caret-diagnostics
	@$(CLANG) $(TIDY_FLAGS) -MM -MP -MT $@ -MF $@.d $<
	@touch $@

-include $(wildcard $(TIDY_STAMPS:=.d))
