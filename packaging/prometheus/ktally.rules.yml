# Ratios from the agent's counters. To get a ratio over several cgroups, sum the two rates and
# divide last: a mean of ratios is wrong.
groups:
  - name: ktally-ratios
    rules:
      # rate() misses what a cgroup used before its first scrape, which is all of a short job. A
      # series that began in the last five minutes began at zero, so the next rules take its whole
      # value instead, unless it fell in that time: then rate() is right. Prometheus's own history
      # says what began, and the clock only keeps out the old series of an agent that is new to it.
      - record: cgroup:ktally_is_new:5m
        expr: >-
          last_over_time(ktally_cgroup_start_time_seconds[5m]) > time() - 600
          unless last_over_time(ktally_cgroup_start_time_seconds[5m])
          == last_over_time(ktally_cgroup_start_time_seconds[5m] offset 5m)
      - record: cgroup:ktally_cpus:rate5m
        expr: >-
          (last_over_time(ktally_cgroup_cpu_seconds_total[5m]) / 300
          and ignoring(event) cgroup:ktally_is_new:5m
          unless resets(ktally_cgroup_cpu_seconds_total[5m]) > 0
          or rate(ktally_cgroup_cpu_seconds_total[5m]))
      - record: cgroup:ktally_cost_per_hour:rate5m
        expr: >-
          3600 * (last_over_time(ktally_cgroup_cost_total[5m]) / 300
          and ignoring(event) cgroup:ktally_is_new:5m
          unless resets(ktally_cgroup_cost_total[5m]) > 0
          or rate(ktally_cgroup_cost_total[5m]))
      - record: cgroup:ktally_memory_bytes:rate5m
        expr: >-
          (last_over_time(ktally_cgroup_memory_byte_seconds_total[5m]) / 300
          and ignoring(event) cgroup:ktally_is_new:5m
          unless resets(ktally_cgroup_memory_byte_seconds_total[5m]) > 0
          or rate(ktally_cgroup_memory_byte_seconds_total[5m]))
      - record: cgroup_event:ktally_events:rate5m
        expr: >-
          (last_over_time(ktally_cgroup_events_total[5m]) / 300
          and ignoring(event) cgroup:ktally_is_new:5m
          unless resets(ktally_cgroup_events_total[5m]) > 0
          or rate(ktally_cgroup_events_total[5m]))
      # What stat shows as "/sec".
      - record: cgroup_event:ktally_events_per_cpu_second:rate5m
        expr: >-
          cgroup_event:ktally_events:rate5m
          / ignoring(event) group_left() (cgroup:ktally_cpus:rate5m > 0)
      # Below 1, the event was multiplexed and its count is an estimate.
      - record: cgroup_event:ktally_running_share:rate5m
        expr: >-
          rate(ktally_cgroup_event_running_seconds_total[5m])
          / (rate(ktally_cgroup_event_enabled_seconds_total[5m]) > 0)
      - record: cgroup:ktally_ipc:rate5m
        expr: >-
          cgroup_event:ktally_events:rate5m{event="instructions"}
          / ignoring(event) (cgroup_event:ktally_events:rate5m{event="cycles"} > 0)
      - record: cgroup:ktally_ghz:rate5m
        expr: >-
          cgroup_event:ktally_events:rate5m{event="cycles"} / 1e9
          / ignoring(event) (cgroup:ktally_cpus:rate5m > 0)
      - record: cgroup:ktally_branch_miss_pct:rate5m
        expr: >-
          100 * cgroup_event:ktally_events:rate5m{event="branch-misses"}
          / ignoring(event) (cgroup_event:ktally_events:rate5m{event="branches"} > 0)
      - record: cgroup:ktally_cache_miss_pct:rate5m
        expr: >-
          100 * cgroup_event:ktally_events:rate5m{event="cache-misses"}
          / ignoring(event) (cgroup_event:ktally_events:rate5m{event="cache-references"} > 0)

  - name: ktally-agent
    rules:
      - alert: KtallyLosesSamples
        expr: >-
          sum without(reason) (rate(ktally_samples_lost_total[10m]))
          > 0.01 * rate(ktally_samples_total[10m])
        for: 10m
        annotations:
          summary: "{{ $labels.instance }} loses over 1% of its samples."
      - alert: KtallyCannotDeliver
        expr: ktally_sink_waiting_intervals > 0 and increase(ktally_sink_failures_total[5m]) > 0
        for: 30m
        annotations:
          summary: "{{ $labels.instance }} cannot reach {{ $labels.sink }}."
      - alert: KtallyDropsIntervals
        expr: >-
          increase(ktally_sink_expired_intervals_total[10m])
          + increase(ktally_sink_expired_usage_total[10m])
          + increase(ktally_sink_refused_intervals_total[10m]) > 0
        annotations:
          summary: "Data from {{ $labels.instance }} will never reach {{ $labels.sink }}."
      - alert: KtallyCannotStore
        expr: increase(ktally_store_failures_total[10m]) > 0
        annotations:
          summary: "{{ $labels.instance }} cannot write its store."
