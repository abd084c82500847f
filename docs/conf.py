"""Sphinx's settings, for `make docs`."""

import cmcore

project, release = "cmcore", cmcore.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "code"  # docstrings quote code as Markdown does
myst_heading_anchors = 3
myst_enable_extensions = ["html_image"]
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
html_theme_options = {"page_width": "1150px"}


def setup(app):
    def find_files_from_here(app, path, parent, source):
        source[0] = source[0].replace('src="docs/', 'src="/')
        source[0] = source[0].replace("(CHANGELOG.md)", "(docs/changelog.md)")

    app.connect("include-read", find_files_from_here)
