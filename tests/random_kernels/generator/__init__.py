"""Seeded random kernels. Most drafts are legal by construction, and the evaluator refuses the rest."""

from .kernels import draft

__all__ = ["draft"]
