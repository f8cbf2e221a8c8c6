"""Fits a linear model to the counts by Newton's method, in NumPy, with nothing to compile."""
