"""The evaluation core: events and answers in, decisions out. It does no I/O and reads no clock."""
