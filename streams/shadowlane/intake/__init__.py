"""Intake: bytes from a file, a topic or a request become events with an identity, or dead letters."""
