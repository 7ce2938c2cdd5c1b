"""Answers to people's questions about a run, as JSON. The commands, the API and the console all give these."""
