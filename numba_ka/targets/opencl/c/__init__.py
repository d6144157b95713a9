"""Writes a legalised function as OpenCL C 1.2, for devices that take no SPIR-V."""
