"""`ka.autotune`, on top of the runtime and `testing`."""
