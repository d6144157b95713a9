"""From a call of a kernel to a back end: arguments, geometry, dependencies and caches."""
