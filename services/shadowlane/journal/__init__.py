"""The local log: what this process has promised and not yet recorded, in files that outlive the process."""
