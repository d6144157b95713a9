"""What every back end must do. Run it on one with `KA_TEST_BACKENDS=name pytest tests/conformance`.

Compiling takes most of the time, so one kernel holds many checks, and a failure names the ones that failed.
"""
