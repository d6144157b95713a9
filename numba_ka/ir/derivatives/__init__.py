"""Turns a kernel into its derivative. `transform.differentiate` is the way in."""
