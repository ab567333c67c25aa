"""The ways to learn a representation that hides an attribute."""
