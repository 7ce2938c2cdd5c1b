"""Runs cases against the agent, from the command line or from pytest, and makes them from stored decisions."""
