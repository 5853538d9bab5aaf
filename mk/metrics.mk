# The built-in metric groups are compiled in.
$(foreach kind,obj asan fuzz,$(BUILD)/$(kind)/src/metric/load_json.o): src/metric/built_in.json
