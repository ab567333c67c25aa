"""The fitted thing: transform, save, load and export."""
