"""Sphinx's settings for the manual."""

import assuremodels

project = "assuremodels"
author = copyright = "The assuremodels developers"
release = assuremodels.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 2
autodoc_member_order = "bysource"
autodoc_typehints = "none"
default_role = "code"
napoleon_use_ivar = True
html_theme = "furo"
