# `make demo` measures the system's C compiler, as it ships, at work on ktally's own sources.

DEMO_COMMAND := gcc -O2 -r -o /dev/null -D_GNU_SOURCE -Isrc src/profile/*.c

.PHONY: demo
demo: $(BUILD)/ktally
	@printf '\n== ktally stat: exact counts for each program\n'
	@$< stat --by comm -e task-clock,page-faults,context-switches -- $(DEMO_COMMAND)
	@printf '\n== ktally record: stacks, sampled on CPU time and on page faults\n'
	@$< record -F 999 -e cpu-clock -e page-faults -o $(BUILD)/demo.pb.gz -o $(BUILD)/demo.svg \
		-o $(BUILD)/demo.html -- $(DEMO_COMMAND)
	@printf '\n== ktally report: the hottest functions\n'
	@$< report --limit 20 $(BUILD)/demo.pb.gz
	@printf '\n== ktally agent: the same, interval by interval, with a price\n'
	@$(RM) -r $(BUILD)/demo-store
	@$< agent --store $(BUILD)/demo-store --interval 200ms -F 199 --listen none --cpu-hour 0.04 \
		-- $(DEMO_COMMAND)
	@chmod -R a+rX $(BUILD)/demo-store
	@printf '\n== The flame graph: open file://%s\n' '$(abspath $(BUILD))/demo.html'
	@printf '== The explorer: run %s serve %s, and open the address that it prints\n' \
		'$<' '$(BUILD)/demo-store'
