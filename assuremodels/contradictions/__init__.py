"""Tests that find data which contradict the model. `formula.checks` turns them into errors."""
