"""The IR from LLVM's text and back, and LLVM's own passes."""
