"""Types, roles and labels of columns, and each kind of input as the array that a hider reads."""
