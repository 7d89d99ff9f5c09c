"""The configuration of Sphinx."""

project = html_title = "taichi_lite"
extensions = ["myst_parser", "sphinx_copybutton"]

# Headings get the anchors that a Git host gives them, so one link works in both places.
myst_heading_anchors = 6
myst_enable_extensions = ["html_image"]
smartquotes = False  # which would turn the `--` of an option into a dash
# Pygments does not know every assembler's syntax, and shows such a listing plainly.
suppress_warnings = ["misc.highlighting_failure"]

maximum_signature_line_length = 100
toc_object_entries_show_parents = "hide"
add_function_parentheses = False

html_theme = "furo"  # it uses the reader's own fonts
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_copy_source = html_show_copyright = html_show_sphinx = False
