"""Data parallelism: the Learner's parts as they are when several ranks share each batch."""
