"""Sphinx's settings. ``make docs`` builds the site."""

project = html_title = "Reticent"
extensions = ["myst_parser"]

# Headings get the anchors that git hosts give them, so one link works in both places.
myst_heading_anchors = 3
highlight_language = "text"
smartquotes = False  # it would turn the two hyphens of a flag into a dash

html_theme = "furo"
html_copy_source = html_show_copyright = html_show_sphinx = html_use_index = False

# The build fails on a page that is not listed here.
NAVIGATION = {
    "Start": ["tutorial", "glossary"],
    "For statisticians": [
        "guides/inspecting",
        "guides/training",
        "guides/follow-up",
        "guides/visits",
        "guides/thresholds",
        "guides/evaluation",
        "guides/validating",
    ],
    "For researchers": [
        "guides/worked-example",
        "guides/own-models",
        "guides/publishing",
        "guides/replay",
    ],
    "For programmers": ["guides/calling", "guides/ehr", "guides/charts", "guides/library"],
    "For operators": [
        "guides/operating",
        "guides/deploying",
        "guides/access",
        "guides/records",
        "guides/monitoring",
        "guides/refreshing",
        "guides/runbook",
        "guides/upgrading",
    ],
    "For clinicians": ["guides/page"],
    "Reference": [
        "reference/cli",
        "reference/python",
        "reference/http",
        "reference/fhir",
        "reference/study",
        "reference/tables",
        "reference/warnings",
        "reference/models",
    ],
    "Explanations": [
        "explanation/methods",
        "explanation/classes",
        "explanation/groups",
        "explanation/follow-up",
        "explanation/history",
        "explanation/alarms",
        "benchmarks",
        "architecture",
    ],
}


def _add_navigation(app, name, source):
    """Written in index.md itself, these directives would show as code on a git host."""
    if name == "index":
        for caption, pages in NAVIGATION.items():
            lines = ["", "```{toctree}", ":hidden:", f":caption: {caption}", *pages, "```", ""]
            source[0] += "\n".join(lines)


def setup(app):
    app.connect("source-read", _add_navigation)
