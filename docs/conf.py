"""Sphinx's settings, for `make docs`."""

import cmcore

project, release = "cmcore", cmcore.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "code"  # docstrings quote code as Markdown does
myst_heading_anchors = 3
myst_enable_extensions = ["html_image"]
autodoc_member_order = "bysource"
autodoc_mock_imports = ["dask", "keras", "sklearn", "torch"]
html_theme_options = {"page_width": "1150px"}
