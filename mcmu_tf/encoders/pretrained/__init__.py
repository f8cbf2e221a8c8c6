"""Frozen networks from a model hub, which turn a text or a photograph into a vector."""
