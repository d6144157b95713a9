"""Ops written in terms of simpler ones, for targets that lack them. Rows of the op table name these."""
