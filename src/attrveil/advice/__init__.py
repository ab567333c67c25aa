"""What to expect and which setting to take."""
