"""What Kayser's HTML reports share: each is one file, with its pictures inside and no scripts.

A report's template extends `page.html`. Users' text belongs in the page and not in a figure, where
it is escaped, wraps, and has the reader's fonts.
"""

import base64
import io
from collections.abc import Callable, Mapping
from typing import Any

import jinja2
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image

from kayser import __version__
from kayser.analysis.figures.parts import PAGE_WIDTH_IN, STYLE

HALF_WIDTH_IN = PAGE_WIDTH_IN / 2

_MARGINS_IN = (0.7, 0.45, 0.15, 0.18)  # left, bottom, right, top
_CHART_STYLE = {"savefig.bbox": "standard", "axes.formatter.limits": (-2, 4)}  # labels stay short
_RASTER_DPI = 200


def render(
    template: str,
    filters: Mapping[str, Callable[..., Any]],
    package: str = "kayser.analysis",
    **values: Any,
) -> str:
    """`template` is a path within `package`."""
    loaders = [jinja2.PackageLoader(each, ".") for each in (package, "kayser.analysis")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(filters, thousands="{:,}".format)
    return environment.get_template(template).render(kayser_version=__version__, **values)


def chart(
    draw: Callable[[Axes], None], width_in: float = HALF_WIDTH_IN, height_in: float = 2.8
) -> str:
    """The address of an SVG with one pair of axes. Fixed margins spare a second drawing pass."""
    left, bottom, right, top = _MARGINS_IN
    svg = io.BytesIO()
    with matplotlib.style.context(["default", STYLE, _CHART_STYLE]):
        figure = Figure((width_in, height_in))
        figure.subplots_adjust(
            left / width_in, bottom / height_in, 1 - right / width_in, 1 - top / height_in
        )
        draw(figure.add_subplot())
        figure.savefig(svg, format="svg", dpi=_RASTER_DPI, metadata={"Date": None, "Creator": None})
    return _address("image/svg+xml", svg)


def indexed_picture(levels: NDArray[Any], palette: bytes) -> str:
    """The address of a PNG whose pixels are `levels`, from 0 to 255."""
    picture, png = Image.fromarray(levels.astype(np.uint8)), io.BytesIO()
    picture.putpalette(palette)
    picture.save(png, "PNG")
    return _address("image/png", png)


def _address(media_type: str, content: io.BytesIO) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content.getvalue()).decode()}"
