"""Statistics that explain stored decisions. They do no I/O."""
