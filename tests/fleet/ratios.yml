# For 'promtool test rules': the ratios of hardware events, which the test machine may lack.
rule_files: [../../packaging/prometheus/ktally.rules.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'ktally_cgroup_cpu_seconds_total{cgroup="a"}', values: 0+120x10}
      - {series: 'ktally_cgroup_events_total{cgroup="a",event="cycles"}', values: 0+360000000000x10}
      - {series: 'ktally_cgroup_events_total{cgroup="a",event="instructions"}', values: 0+180000000000x10}
      - {series: 'ktally_cgroup_events_total{cgroup="a",event="branches"}', values: 0+6000x10}
      - {series: 'ktally_cgroup_events_total{cgroup="a",event="branch-misses"}', values: 0+120x10}
      - {series: 'ktally_cgroup_events_total{cgroup="a",event="cache-references"}', values: 0+600x10}
      - {series: 'ktally_cgroup_events_total{cgroup="a",event="cache-misses"}', values: 0+60x10}
      - {series: 'ktally_cgroup_events_total{cgroup="asleep",event="cycles"}', values: 5+0x10}
      - {series: 'ktally_cgroup_events_total{cgroup="asleep",event="instructions"}', values: 5+0x10}
      - {series: 'ktally_cgroup_event_enabled_seconds_total{cgroup="a",event="cycles"}', values: 0+120x10}
      - {series: 'ktally_cgroup_event_running_seconds_total{cgroup="a",event="cycles"}', values: 0+30x10}
    promql_expr_test:
      - expr: '{__name__=~"cgroup:ktally_(ipc|ghz|.*_pct):rate5m|.*running_share.*"}'
        eval_time: 10m
        exp_samples:
          - {labels: 'cgroup:ktally_ipc:rate5m{cgroup="a"}', value: 0.5}
          - {labels: 'cgroup:ktally_ghz:rate5m{cgroup="a"}', value: 3}
          - {labels: 'cgroup:ktally_branch_miss_pct:rate5m{cgroup="a"}', value: 2}
          - {labels: 'cgroup:ktally_cache_miss_pct:rate5m{cgroup="a"}', value: 10}
          - {labels: 'cgroup_event:ktally_running_share:rate5m{cgroup="a",event="cycles"}', value: 0.25}
