"""jit: the tape, and the passes that turn one into a plan."""
