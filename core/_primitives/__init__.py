"""The primitive ops. Each is one definition: its rule, NumPy function, C and gradient."""
