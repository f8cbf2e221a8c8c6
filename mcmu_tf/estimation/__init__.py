"""Makes predictions agree with the totals that are known."""
