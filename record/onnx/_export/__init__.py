"""Export: trace a model with symbolic sizes, check the trace at other sizes, and write it."""
