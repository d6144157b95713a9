"""Rewrites of a function that targets share."""
