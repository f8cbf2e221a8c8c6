"""The synthetic settings of the paper."""
