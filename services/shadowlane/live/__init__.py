"""`shadowlane run`: the roles, wired together."""
