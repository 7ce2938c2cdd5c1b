"""Decisions in, closed windows out. It does no I/O and reads no clock."""
