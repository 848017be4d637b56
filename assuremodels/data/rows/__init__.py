"""From rows of data, or a regression fitted to them, to units' estimates and their noise.

A *unit* (a teacher) has many *rows* (pupils), which may fall in *blocks* (classrooms) that each
share a random *shock*. Its *effect* is its mean outcome, or its slope on one regressor, net of
controls. `reading` and `fits` give the rows; `within` and `logit` estimate the effects; `noise`
measures their errors; `measured` holds the result; and `attach` hands it to a model.
"""
