"""Holds the encoded examples during training, in memory or on disk."""
