"""The style of the report's figures, each the address of an SVG image that holds its own data."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
from matplotlib.figure import Figure

Arguments = ParamSpec("Arguments")

# Okabe and Ito's colours, which stay apart under colour blindness; dashes do that in grey print.
LINES: dict[str, dict[str, Any]] = {
    "blend": {"color": "#0072b2", "linewidth": 2.0, "zorder": 4},
    "calibrated": {"color": "#44aa99", "linewidth": 1.5},
    "ridge": {"color": "#882255", "linestyle": (0, (4, 2))},
    "certified": {"color": "#56b4e9", "linestyle": (0, (5, 1))},
    "r1": {"color": "#d55e00"},
    "r2": {"color": "#e69f00", "linestyle": (0, (3, 1))},
    "r3": {"color": "#cc79a7"},
    "r4": {"color": "#009e73", "linestyle": (0, (4, 1, 1, 1))},
    "dcp": {"color": "#999999"},
    "custom": {"color": "#332288", "linewidth": 2.0},
    "logistic": {"color": "#222222", "linestyle": (0, (1, 1))},
    "score": {"color": "#999933", "linestyle": (0, (6, 1, 1, 1))},
    "equation": {"color": "#aa4499", "linestyle": (0, (2, 1))},
    "cox": {"color": "#8c510a", "linestyle": (0, (2, 2))},
}
RIGHT, WRONG, GREY = "#1f4e79", "#f0a030", "#8a8f96"
WIDTH = 7.0  # inches, as between the margins of A4, so that text prints at its stated size
_LONGEST = 28
_STYLE: Any = {
    "font.size": 8.5,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "lines.linewidth": 1.1,
    "legend.frameon": False,
    "svg.fonttype": "none",  # the browser sets the text, in whatever script a label is
    "svg.hashsalt": "reticent",
    "text.parse_math": False,  # a label may hold dollar signs
}


def image(draw: Callable[Arguments, Figure]) -> Callable[Arguments, str]:
    @wraps(draw)
    def address(*arguments: Arguments.args, **options: Arguments.kwargs) -> str:
        svg = io.BytesIO()
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
            metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            draw(*arguments, **options).savefig(svg, format="svg", metadata=metadata)
        return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()

    return address


def label(text: str) -> str:
    """XML allows no control characters, and a panel has room for little."""
    printable = "".join(c for c in text if c.isprintable())
    return (
        printable
        if len(printable) <= _LONGEST
        else printable[: _LONGEST - 1] + "\N{HORIZONTAL ELLIPSIS}"
    )
