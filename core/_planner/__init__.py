"""From a program to a schedule: its graph, layouts, what is stored, what fuses, and the cache."""
