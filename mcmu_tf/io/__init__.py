"""Reads users' files and writes results. Nothing here imports TensorFlow."""
