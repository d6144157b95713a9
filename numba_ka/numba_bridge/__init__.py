"""All that this package knows of Numba beyond its documented names: the folder to mend when Numba changes.

It imports nothing from the rest of the package. A launch from the disk cache must not import Numba, so
`cuda`, `decorated`, `library`, `templates` and `threads` only look at what is already loaded.
What the `cuda` back end needs of numba-cuda is in `targets/cuda/toolkit.py`.
"""
