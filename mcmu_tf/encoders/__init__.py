"""Turns each kind of input into features, in a way that is learned once and then exported."""
