"""One timed run to a target score, by `imitation` or by this package, in a subprocess."""
