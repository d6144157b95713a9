"""Programs and pickles of release 0.1.0, which must keep working."""
