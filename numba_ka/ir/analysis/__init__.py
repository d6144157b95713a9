"""Facts about a function that targets share: control flow, ranges, uniformity, memory."""
