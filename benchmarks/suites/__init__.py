"""The pytest-benchmark sessions behind the tables. Every test has a `row` and a `contestant`."""
