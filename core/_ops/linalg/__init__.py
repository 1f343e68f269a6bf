"""Linear algebra, which `singe.linalg` exports. It is imported on first use."""
