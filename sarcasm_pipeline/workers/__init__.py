"""Who does the work: this process, or Ray's actors."""
