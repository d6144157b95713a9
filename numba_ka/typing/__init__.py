"""From bytecode to typed steps: the number rules, constants, globals and type inference."""
