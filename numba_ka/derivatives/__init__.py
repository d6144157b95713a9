"""`ka.jvp` and `ka.vjp`: what a launch of a derivative does around its compiled code."""
