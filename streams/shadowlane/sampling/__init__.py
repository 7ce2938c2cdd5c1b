"""Which orders the agent sees, and which decisions get an audit. Both go by hash, so a rerun picks the same."""
