"""The stepping target: a kernel as Python functions with the user's files, lines and names.

`debugger_marks` has the front end mark lines and variables, and `read_functions` loads its output.
`transcription` turns each into Python text, and `assembly` into a code object. `items` runs them.
Every operation comes from the front end, so nothing here knows the number rules or the library.
"""

from numba_ka.targets.python.backend import PythonBackend

BACKEND = PythonBackend
