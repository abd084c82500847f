"""Sphinx's settings, for `make docs`."""

from sphinx.util.docutils import SphinxDirective

import cmcore

project, release = "cmcore", cmcore.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "code"  # docstrings quote code as Markdown does
myst_heading_anchors = 3
myst_enable_extensions = ["html_image"]
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
html_theme_options = {"page_width": "1150px"}


class MatrixMembers(SphinxDirective):
    """Documents the listed methods and properties, in that order."""

    has_content = True

    def run(self):
        lines = []
        for name in " ".join(self.content).split():
            is_property = isinstance(getattr(cmcore.ConfusionMatrix, name), property)
            kind = "property" if is_property else "method"
            lines.append(f".. auto{kind}:: cmcore.ConfusionMatrix.{name}\n")
        return self.parse_text_to_nodes("\n".join(lines))


def setup(app):
    app.add_directive("members-of-a-matrix", MatrixMembers)

    def find_files_from_here(app, path, parent, source):
        source[0] = source[0].replace('src="docs/', 'src="/')
        source[0] = source[0].replace("(CHANGELOG.md)", "(docs/changelog.md)")

    app.connect("include-read", find_files_from_here)
