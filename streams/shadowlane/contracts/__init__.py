"""Contracts: rules and state machines, from their files to a ruling on each decision."""
