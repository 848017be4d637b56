"""Maximise a weighted sum of summands over a rule's parameters."""
