"""From rows, or a regression fitted to them, to units' estimates and what welfare needs."""
