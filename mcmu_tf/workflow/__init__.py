"""The steps of `MCMUClassifier.fit`, in order: prepare, then fit."""
