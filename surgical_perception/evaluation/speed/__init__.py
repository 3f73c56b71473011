"""Times each job beside its peer, through Python and the command line."""
