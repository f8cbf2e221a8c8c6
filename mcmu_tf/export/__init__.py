"""Writes a finished model: `model.keras`, the SavedModel, and numbered versions."""
