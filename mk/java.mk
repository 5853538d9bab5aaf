# `make test-vm-slow` profiles a real JVM in an arm64 guest, which takes minutes under emulation.

PACKAGES_test-vm-slow = $(PACKAGES_test-vm) default-jdk-headless

.PHONY: test-vm-slow
test-vm-slow: $(BUILD)/ktally
	+KT_BUILD=$(abspath $(BUILD)) tests/vm/run tests/vm/slow/java.sh

$(BUILD)/workloads/scenes.jar: $(wildcard tests/java/*.java)
	javac --release 17 -d $@.classes $^
	jar -cf $@ -C $@.classes .
