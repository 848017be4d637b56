"""Resampling, the correction for tuning, intervals and bands."""
