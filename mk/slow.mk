# `make test-vm-slow` runs the guest tests that take minutes: a real JVM and Node on arm64, and
# every kind of tenant at once.

PACKAGES_test-vm-slow = $(PACKAGES_test-vm) default-jdk-headless

.PHONY: test-vm-slow
test-vm-slow: $(BUILD)/ktally
	+KT_BUILD=$(abspath $(BUILD)) tests/vm/run \
		$(patsubst %,tests/vm/slow/%.sh,java node all_tenants)

$(BUILD)/workloads/scenes.jar: $(wildcard tests/inputs/java/*.java)
	javac --release 17 -d $@.classes $^
	jar -cf $@ -C $@.classes .

$(BUILD)/workloads/tenant-%: $(BUILD)/workloads/tenant tests/tenants/hostile_files.py
	cd $(@D) && /usr/bin/python3 $(abspath tests/tenants/hostile_files.py) $* tenant $(@F)
