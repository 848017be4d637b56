"""The ways from units and sample weights to a policy, and their wrappers."""
