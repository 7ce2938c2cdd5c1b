-- Each statement can run twice, so a migration that was interrupted is simply run again.

-- A run is the rows of its current generation. A replay fills a new generation and lists it here once it is whole.
CREATE TABLE IF NOT EXISTS run_rows
(
    run String,
    generation UInt64,
    finished_at DateTime64(3, 'UTC')
)
ENGINE = ReplacingMergeTree(generation)
ORDER BY run
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

INSERT INTO run_rows VALUES ('live', 0, 0);

-- The cold tier: one slim row for every decision. (time, key) is the decision id.
CREATE TABLE IF NOT EXISTS decision_rows
(
    run LowCardinality(String),
    generation UInt64 CODEC(ZSTD),
    scenario LowCardinality(String),
    stored_at DateTime64(6, 'UTC') CODEC(ZSTD),
    cold_days UInt16 CODEC(ZSTD),
    time DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    key UInt64 CODEC(NONE),
    evaluated_at DateTime64(6, 'UTC') CODEC(ZSTD),
    order_id String CODEC(ZSTD),
    city LowCardinality(String),
    segment LowCardinality(String),
    choice String CODEC(ZSTD),
    production String CODEC(ZSTD),
    choice_group LowCardinality(String),
    entropy Nullable(Float64) CODEC(ZSTD),
    near_tie Bool,
    compared Bool,
    diverged Bool,
    diff_fields Array(LowCardinality(String)) CODEC(ZSTD),
    error LowCardinality(String),
    latency_us Nullable(UInt32) CODEC(ZSTD),
    reasoned Bool,
    mode Enum8('observe' = 0, 'weak' = 1, 'strong' = 2),
    route Enum8('observed' = 0, 'unleased' = 1, 'toggled_off' = 2, 'holdout' = 3, 'late' = 4, 'failed' = 5, 'hard_rule' = 6, 'suggested' = 7, 'executed' = 8),
    audit Enum8('none' = 0, 'routine' = 1, 'borderline' = 2, 'anomalous' = 3),
    contracts LowCardinality(String),
    checks UInt16 CODEC(ZSTD),
    rules Array(LowCardinality(String)) CODEC(ZSTD),
    rule_effects Array(Float64) CODEC(ZSTD),
    production_rules Array(LowCardinality(String)) CODEC(ZSTD),
    findings Array(Tuple(
        side String, kind String, contract String, target String, expected String, actual String,
        difference Nullable(Float64), detail String
    )) CODEC(ZSTD),
    agent_version LowCardinality(String),
    policy_version LowCardinality(String),
    node LowCardinality(String),
    trace_id String CODEC(ZSTD),
    -- The engine keeps the highest version, and we keep the first attempt. An amendment is dated just before its own.
    earliness UInt64 MATERIALIZED bitNot(toUInt64(toUnixTimestamp64Micro(evaluated_at))) CODEC(ZSTD),
    dropped UInt8 DEFAULT 0,
    INDEX by_order order_id TYPE bloom_filter(0.01) GRANULARITY 1
)
ENGINE = ReplacingMergeTree(earliness, dropped)
PARTITION BY (generation, toYYYYMM(stored_at))
ORDER BY (run, generation, scenario, time, key)
TTL toDateTime(stored_at) + toIntervalDay(cold_days)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- The hot and warm tiers. An audit turns warm when its four large columns expire.
-- While `held` is set it is waiting for the archive, and nothing of it expires.
CREATE TABLE IF NOT EXISTS audit_rows
(
    run LowCardinality(String),
    generation UInt64 CODEC(ZSTD),
    scenario LowCardinality(String),
    stored_at DateTime64(6, 'UTC') CODEC(ZSTD),
    hot_days UInt16 CODEC(ZSTD),
    warm_days UInt16 CODEC(ZSTD),
    held Bool,
    time DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    key UInt64 CODEC(NONE),
    evaluated_at DateTime64(6, 'UTC') CODEC(ZSTD),
    order_id String CODEC(ZSTD),
    city LowCardinality(String),
    segment LowCardinality(String),
    choice String CODEC(ZSTD),
    production String CODEC(ZSTD),
    entropy Nullable(Float64) CODEC(ZSTD),
    diverged Bool,
    error LowCardinality(String),
    audit Enum8('none' = 0, 'routine' = 1, 'borderline' = 2, 'anomalous' = 3),
    checks UInt16 CODEC(ZSTD),
    weight Float64 CODEC(ZSTD),
    high_entropy Bool,
    context_digest UInt64 CODEC(NONE),
    cited_rules Array(LowCardinality(String)) CODEC(ZSTD),
    rule_trace String CODEC(ZSTD),
    event String CODEC(ZSTD) TTL toDateTime(stored_at) + toIntervalDay(if(held, 7300, hot_days)),
    answer String CODEC(ZSTD) TTL toDateTime(stored_at) + toIntervalDay(if(held, 7300, hot_days)),
    diff String CODEC(ZSTD) TTL toDateTime(stored_at) + toIntervalDay(if(held, 7300, hot_days)),
    error_detail String CODEC(ZSTD) TTL toDateTime(stored_at) + toIntervalDay(if(held, 7300, hot_days)),
    truncated Bool,
    earliness UInt64 MATERIALIZED bitNot(toUInt64(toUnixTimestamp64Micro(evaluated_at))) CODEC(ZSTD),
    dropped UInt8 DEFAULT 0,
    INDEX by_order order_id TYPE bloom_filter(0.01) GRANULARITY 1
)
ENGINE = ReplacingMergeTree(earliness, dropped)
PARTITION BY (generation, toDate(stored_at))
ORDER BY (run, generation, scenario, time, key)
TTL toDateTime(stored_at) + toIntervalDay(if(held, 7300, greatest(hot_days, warm_days)))
-- Audits are large, and are read a few at a time.
SETTINGS index_granularity = 512, fsync_after_insert = 1, fsync_part_directory = 1;

-- The monitor's sums. A window that is delivered twice has the same closed_at both times.
CREATE TABLE IF NOT EXISTS window_rows
(
    run LowCardinality(String),
    generation UInt64,
    scenario LowCardinality(String),
    stored_at DateTime64(6, 'UTC'),
    cold_days UInt16,
    minute DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    city LowCardinality(String),
    segment LowCardinality(String),
    timing Enum8('on_time' = 0, 'late' = 1, 'future' = 2),
    evaluated Int64,
    agent_errors Int64,
    compared Int64,
    diverged Int64,
    near_ties Int64,
    entropy_count Int64,
    entropy_sum Float64,
    entropy_squares Float64,
    latency_count Int64,
    latency_sum_us Int64,
    ruled Int64,
    breaches Int64,
    rule_unknown Int64,
    acted Int64,
    violations Int64,
    state_unknown Int64,
    closed_at DateTime64(6, 'UTC')
)
ENGINE = ReplacingMergeTree
PARTITION BY (generation, toYYYYMM(stored_at))
ORDER BY (run, generation, scenario, minute, city, segment, timing, closed_at)
TTL toDateTime(stored_at) + toIntervalDay(cold_days)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- What became of the events read since the row before.
CREATE TABLE IF NOT EXISTS tally_rows
(
    run LowCardinality(String),
    generation UInt64,
    scenario LowCardinality(String),
    stored_at DateTime64(6, 'UTC'),
    cold_days UInt16,
    closed_at DateTime64(6, 'UTC') CODEC(Delta, ZSTD),
    evaluated Int64,
    skipped Int64,
    duplicate Int64,
    rejected Int64,
    shed Int64,
    orphan Int64,
    lost Int64
)
ENGINE = ReplacingMergeTree
PARTITION BY (generation, toYYYYMM(stored_at))
ORDER BY (run, generation, scenario, closed_at)
TTL toDateTime(stored_at) + toIntervalDay(cold_days)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS dead_letter_rows
(
    run LowCardinality(String),
    generation UInt64,
    scenario LowCardinality(String),
    stored_at DateTime64(6, 'UTC'),
    warm_days UInt16,
    source String CODEC(ZSTD),
    offset Int64,
    cause LowCardinality(String),
    detail String CODEC(ZSTD),
    payload String CODEC(ZSTD)
)
ENGINE = ReplacingMergeTree
PARTITION BY (generation, toYYYYMM(stored_at))
ORDER BY (run, generation, scenario, source, offset)
TTL toDateTime(stored_at) + toIntervalDay(warm_days)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- The files of each snapshot of contracts. They are small, and never expire, so that any decision's can be read.
CREATE TABLE IF NOT EXISTS contract_rows
(
    run LowCardinality(String),
    generation UInt64,
    scenario LowCardinality(String),
    stored_at DateTime64(6, 'UTC'),
    snapshot String,
    number UInt16,
    file String,
    text String CODEC(ZSTD)
)
ENGINE = ReplacingMergeTree
PARTITION BY generation
ORDER BY (run, generation, scenario, snapshot, number)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;
