"""The code hider: a few symbols, chosen by a linear programme over a model of the labels."""
