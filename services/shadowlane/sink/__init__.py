"""The sink: everything that writes the live run to ClickHouse or looks after it."""
