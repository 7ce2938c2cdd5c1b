"""`shadowlane replay`: recorded events through the same cores as the live service, as a named run."""
