"""Who does the work: this process, others on this machine, or Ray's actors."""
