"""The metrics, and the set that a Learner updates."""
