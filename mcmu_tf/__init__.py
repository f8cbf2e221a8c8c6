"""Multi-class classification from multiple unlabeled sets."""
