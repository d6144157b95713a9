"""The back ends, each of which implements `interface.base`. `gpu` has what GPUs share."""
