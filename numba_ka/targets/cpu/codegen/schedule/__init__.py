"""The loops over groups, states and items, and how many items run at a time."""
