# `make test-vm-slow` profiles a real JVM and Node in arm64 guests, which takes minutes.

PACKAGES_test-vm-slow = $(PACKAGES_test-vm) default-jdk-headless

.PHONY: test-vm-slow
test-vm-slow: $(BUILD)/ktally
	+KT_BUILD=$(abspath $(BUILD)) tests/vm/run tests/vm/slow/java.sh tests/vm/slow/node.sh

$(BUILD)/workloads/scenes.jar: $(wildcard tests/java/*.java)
	javac --release 17 -d $@.classes $^
	jar -cf $@ -C $@.classes .
