"""`make bench`: Shadowlane and its peers on the same work, in one run."""
