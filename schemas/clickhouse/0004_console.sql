-- What the baseline expected of each city's minute. Every column adds up over minutes.
CREATE TABLE IF NOT EXISTS band_rows
(
    run LowCardinality(String),
    generation UInt64,
    scenario LowCardinality(String),
    stored_at DateTime64(6, 'UTC'),
    cold_days UInt16,
    signal LowCardinality(String),
    whole Bool,
    city LowCardinality(String),
    minute DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    decisions Float32,
    expected Float32,
    scatter Float32,
    drift Float32
)
ENGINE = ReplacingMergeTree
PARTITION BY (generation, toYYYYMM(stored_at))
ORDER BY (run, generation, scenario, whole, city, signal, minute)
TTL toDateTime(stored_at) + toIntervalDay(cold_days)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- The monitor's latest word on modes and gates, as JSON.
CREATE TABLE IF NOT EXISTS standing_rows
(
    run LowCardinality(String),
    generation UInt64,
    scenario LowCardinality(String),
    stored_at DateTime64(6, 'UTC'),
    cold_days UInt16,
    revision UInt64,
    standing String CODEC(ZSTD)
)
ENGINE = ReplacingMergeTree(revision)
PARTITION BY (generation, toYYYYMM(stored_at))
ORDER BY (run, generation, scenario)
TTL toDateTime(stored_at) + toIntervalDay(cold_days)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- A later fact about an order, for every run that has the order. The latest of each name stands.
CREATE TABLE IF NOT EXISTS outcome_rows
(
    order_id String CODEC(ZSTD),
    name LowCardinality(String),
    value Float64 CODEC(ZSTD),
    stored_at DateTime64(6, 'UTC') CODEC(Delta, ZSTD),
    cold_days UInt16
)
ENGINE = ReplacingMergeTree(stored_at)
ORDER BY (order_id, name)
TTL toDateTime(stored_at) + toIntervalDay(cold_days)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- A person's verdict on a decision or an alert.
CREATE TABLE IF NOT EXISTS review_rows
(
    run LowCardinality(String),
    scenario LowCardinality(String),
    item String,
    verdict LowCardinality(String),
    reason String,
    correction String,
    who String,
    reviewed_at DateTime64(6, 'UTC')
)
ENGINE = ReplacingMergeTree(reviewed_at)
ORDER BY (run, scenario, item)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- The live alerts that a webhook has accepted.
CREATE TABLE IF NOT EXISTS notice_rows (scenario LowCardinality(String), alert String)
ENGINE = ReplacingMergeTree
ORDER BY (scenario, alert)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE OR REPLACE VIEW outcomes AS
SELECT order_id, toString(r.name) AS name, value, stored_at FROM outcome_rows AS r FINAL;

CREATE OR REPLACE VIEW reviews AS
SELECT
    toString(r.run) AS run, toString(r.scenario) AS scenario, item, toString(r.verdict) AS verdict, reason,
    nullIf(r.correction, '') AS correction, who, reviewed_at
FROM review_rows AS r FINAL;
