-- ktally's tables, schema version 1, for a single server. The agent runs these statements when a
-- table is missing. Rows are named by what they hold, so a row that is sent twice replaces itself:
-- read ktally_samples_v1 and ktally_usage_v1 with FINAL. `time` is the end of an interval, and
-- `day` is its date in UTC.

-- One row for each interval, event, cgroup and command name, with its stacks side by side.
-- The row with an empty event holds the interval's losses instead. Rows that differ only in their
-- labels, such as `wait`, start a nanosecond apart, so that none replaces another.
CREATE TABLE IF NOT EXISTS ktally_samples_v1 (
    day Date,
    time DateTime,
    start_ns UInt64,
    duration_ns UInt64,
    host String,
    cgroup String,
    comm String,
    label_keys Array(String),
    label_values Array(String),
    event String,
    event_rank UInt8,
    unit String,
    period UInt64,
    sampled UInt8,
    stacks Array(UInt64),
    samples Array(Int64),
    totals Array(Int64),
    loss_kinds Array(String),
    loss_reasons Array(String),
    loss_counts Array(UInt64)
) ENGINE = ReplacingMergeTree PARTITION BY day
ORDER BY (toStartOfHour(time), host, start_ns, event, cgroup, comm)
SETTINGS index_granularity = 1024;

-- The samples of all hosts, summed over `seconds` from `time`. The rows of one roll-up share an id.
-- A period may have several, of which at most one counts, so leave this table to ktally. A row with
-- seconds = 0 says which agent makes them.
CREATE TABLE IF NOT EXISTS ktally_rollups_v1 (
    day Date,
    time DateTime,
    id UInt64,
    seconds UInt32,
    fingerprint UInt64,
    row_count UInt64,
    start_ns UInt64,
    duration_ns UInt64,
    comm String,
    label_keys Array(String),
    label_values Array(String),
    event String,
    event_rank UInt8,
    unit String,
    period UInt64,
    sampled UInt8,
    stacks Array(UInt64),
    samples Array(Int64),
    totals Array(Int64),
    loss_kinds Array(String),
    loss_reasons Array(String),
    loss_counts Array(UInt64)
) ENGINE = MergeTree PARTITION BY day ORDER BY id
SETTINGS index_granularity = 16;

-- Each stack that was seen on a day: its frames, outermost first.
CREATE TABLE IF NOT EXISTS ktally_stacks_v1 (
    day Date,
    id UInt64,
    frames Array(UInt64)
) ENGINE = ReplacingMergeTree PARTITION BY day ORDER BY id
SETTINGS index_granularity = 256;

-- Each frame that was seen on a day.
CREATE TABLE IF NOT EXISTS ktally_frames_v1 (
    day Date,
    id UInt64,
    name String,
    module String,
    file String,
    line UInt32,
    kind String
) ENGINE = ReplacingMergeTree PARTITION BY day ORDER BY id
SETTINGS index_granularity = 256;

-- One row for each interval and cgroup, without the cgroup's descendants. Counts are raw.
-- The rows [idle], [other] and [lost] have is_cgroup = 0. An event whose name begins with __ is a
-- figure of the bill, and its count holds the bits of a Float64.
CREATE TABLE IF NOT EXISTS ktally_usage_v1 (
    day Date,
    time DateTime,
    start_ns UInt64,
    duration_ns UInt64,
    host String,
    cgroup String,
    label_keys Array(String),
    label_values Array(String),
    is_cgroup UInt8,
    cpu_ns UInt64,
    gib_hours Float64,
    has_memory UInt8,
    cost Float64,
    currency String,
    events Array(String),
    counts Array(UInt64),
    enabled_ns Array(UInt64),
    running_ns Array(UInt64)
) ENGINE = ReplacingMergeTree PARTITION BY day
ORDER BY (toStartOfHour(time), host, start_ns, cgroup, is_cgroup);
