-- Messages on our own topics that Kafka removed before a role read them. A message may be of any scenario, so
-- `scenario` is empty. A loss that is found again after a crash has the same key, and replaces the first row.
CREATE TABLE IF NOT EXISTS loss_rows
(
    run LowCardinality(String),
    generation UInt64,
    scenario LowCardinality(String),
    stored_at DateTime64(6, 'UTC'),
    cold_days UInt16,
    role String,
    source String,
    topic_id String,
    cause String,
    first_offset Int64,
    messages Int64
)
ENGINE = ReplacingMergeTree(stored_at)
PARTITION BY generation
ORDER BY (run, generation, role, source, topic_id, first_offset)
TTL toDateTime(stored_at) + toIntervalDay(cold_days)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE OR REPLACE VIEW losses AS
SELECT toString(r.run) AS run, role, source, cause, first_offset, messages, stored_at FROM loss_rows AS r FINAL;
