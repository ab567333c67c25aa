"""An exact release: a pool of synthetic rows, a secret permutation of the labels, a matching."""
