"""Rewrites of the IR that only the CPU wants."""
