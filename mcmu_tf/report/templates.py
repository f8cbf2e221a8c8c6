"""The HTML templates of this folder. Whatever they are given stays text."""

import jinja2

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("mcmu_tf.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals["zip"] = zip
TEMPLATES.filters["format_as"] = format
