"""The back ends. `base` is the interface that each implements, and `registry` finds them by name."""
