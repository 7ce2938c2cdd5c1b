"""Asking the shadow agent. Whatever it does, each event gets an answer or a failure."""
