"""Choosing what to train, when to stop and how to calibrate, all without labels."""
