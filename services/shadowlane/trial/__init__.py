"""Asks the agent about events on request, through the same core as the mirror, and stores nothing."""
