"""Each subgroup's class shares, with their intervals and bounds. It does not need TensorFlow."""
