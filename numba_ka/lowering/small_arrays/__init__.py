"""NumPy on arrays of a constant shape, with no heap."""
