"""The rules for operators, built-in functions and the `ka` intrinsics."""
