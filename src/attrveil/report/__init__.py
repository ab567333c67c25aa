"""Results as HTML and charts."""
