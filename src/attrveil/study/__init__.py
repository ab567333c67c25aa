"""Resumable grids of trials."""
