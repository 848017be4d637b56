"""Choose which of many noisily measured units to select."""

__version__ = "0.1.0"
