"""Raw inputs to the arrays that a hider reads."""
