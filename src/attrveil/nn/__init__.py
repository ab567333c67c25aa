"""Networks, and training many of them as one stack."""
