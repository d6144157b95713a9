"""Values and control flow across the lanes of a vector."""
