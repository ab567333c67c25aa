"""What fresh classifiers learn from a representation."""
