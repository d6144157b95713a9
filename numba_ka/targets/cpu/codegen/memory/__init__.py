"""Vector loads, stores and atomics, each in the cheapest form that its addresses allow."""
