# For 'promtool test rules': the area under each cgroup's graph is the CPU seconds that it used.
rule_files: [../../packaging/prometheus/ktally.rules.yml]
evaluation_interval: 30s
tests:
  - interval: 1m
    input_series:
      # It used 30 s before its first scrape, and its series lingered for five minutes.
      - {series: 'ktally_cgroup_cpu_seconds_total{cgroup="once"}', values: _x9 30x4 stale}
      - {series: 'ktally_cgroup_start_time_seconds{cgroup="once"}', values: _x9 570x4 stale}
      # The same, but one scrape failed.
      - {series: 'ktally_cgroup_cpu_seconds_total{cgroup="missed"}', values: _x9 30 stale 30x2 stale}
      - {series: 'ktally_cgroup_start_time_seconds{cgroup="missed"}', values: _x9 570 stale 570x2 stale}
      # It ran again just as its series went, and used more.
      - {series: 'ktally_cgroup_cpu_seconds_total{cgroup="again"}', values: _x9 30x5 45x5 stale}
      - {series: 'ktally_cgroup_start_time_seconds{cgroup="again"}', values: _x9 570x5 930x5 stale}
      # Prometheus began to scrape an agent that had run for a day.
      - {series: 'ktally_cgroup_cpu_seconds_total{cgroup="old"}', values: _x9 90000x20}
      - {series: 'ktally_cgroup_start_time_seconds{cgroup="old"}', values: _x9 -86400x20}
    promql_expr_test:
      # The steps fall between scrapes, since Prometheus 2 and 3 differ at a range's edge.
      - expr: round(60 * sum_over_time((cgroup:ktally_cpus:rate5m offset 30s)[30m:1m]), 0.001)
        eval_time: 30m
        exp_samples:
          - {labels: '{cgroup="once"}', value: 30}
          - {labels: '{cgroup="missed"}', value: 30}
          - {labels: '{cgroup="again"}', value: 75}
          - {labels: '{cgroup="old"}', value: 0}
