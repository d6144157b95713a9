"""What a back end implements, and what it is handed. `base` is the place to start."""
