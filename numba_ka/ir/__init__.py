"""The shared IR: one work-item's code in SSA form, on scalars, with every call inlined. See docs/ir.md."""
