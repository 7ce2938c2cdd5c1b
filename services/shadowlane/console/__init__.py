"""The console and the fitness report: pages rendered from the same JSON as the API gives."""
