"""`ka.group.matmul` in packed, register-blocked code, after Goto and van de Geijn."""
