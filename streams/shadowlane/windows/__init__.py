"""The monitor core: decisions in, closed windows out. It does no I/O and reads no clock."""
