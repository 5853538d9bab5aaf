# The flame graph's page is compiled into the library.

$(foreach variant,obj asan fuzz,$(BUILD)/$(variant)/src/format/flame/html.o): \
	$(wildcard $(addprefix src/format/flame/*.,html css js))
