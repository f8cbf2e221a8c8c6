"""Tables of class totals, and the other forms that priors come in."""
