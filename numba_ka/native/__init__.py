"""The subset of Python that becomes machine code, and the loader of all machine code."""
