"""How long the work takes, beside a peer."""
