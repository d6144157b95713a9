"""From typed steps to target-neutral LLVM. `translate` is the way in."""
