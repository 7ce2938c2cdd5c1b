"""The HTTP API: events in, probes and metrics out."""
