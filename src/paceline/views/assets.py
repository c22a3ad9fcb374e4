"""The styles and scripts that the report and the live page share."""

from importlib.metadata import distribution
from pathlib import Path

STATIC = Path(__file__).parent / "static"


def shared_styles() -> list[Path]:
    return [STATIC / "look.css"]


def scripts(own: list[Path]) -> list[Path]:
    """A page's own scripts with the shared ones, in the order of loading.

    BokehJS, from the installed `bokeh` package, is slow to load. It comes last, so a page can ask for its data first.
    """
    bokeh = Path(str(distribution("bokeh").locate_file("bokeh/server/static/js")))  # importing bokeh is slow
    return [STATIC / "charts.js", *own, bokeh / "bokeh.min.js", bokeh / "bokeh-api.min.js"]


def joined(files: list[Path]) -> str:
    return "\n".join(file.read_text(encoding="utf-8") for file in files)
