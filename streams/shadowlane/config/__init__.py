"""The config file: its models, and a loader whose errors name the file, the line and the remedy."""
