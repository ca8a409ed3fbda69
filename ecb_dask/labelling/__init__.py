"""The labelling page: a front on suggestions, the run folder and audits, with no method of its own."""
