"""The monitor core: counts, baselines, alerts and modes of one scenario. It does no I/O and reads no clock."""
