"""A released import path. The front end is `lowering.translate`, with `lowering.emit` and the rest."""

from numba_ka.lowering.translate import translate as translate
