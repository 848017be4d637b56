"""`auto`: no class to choose. Its comparators have the class of `shrink`."""

from assuremodels.priors import AutoPrior
from assuremodels.rules.linear import ShrinkRule


class AutoRule(ShrinkRule):
    name, own_prior = "auto", AutoPrior
