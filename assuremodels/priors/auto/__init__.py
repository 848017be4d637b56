"""The prior behind `auto`: a centre, a spread and a shape, as flexible as the data ask."""
