"""The ways to run a `Case`. Each module's `enter` puts a problem in its memory and returns an `Entry`."""
