"""Files and objects in memory to tables, arrays and images, and rows back to a file."""
