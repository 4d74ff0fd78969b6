"""Template rendering and figure encoding for self-contained HTML pages."""

import base64
import io
from typing import Any, NamedTuple

import jinja2
from matplotlib.axes import Axes
from matplotlib.figure import Figure

COLOURS = ("#0b6bcb", "#d9730d")
# At this width, 10-point text is 13 pixels high on a screen of 390 pixels.
_NARROW_PANEL_INCHES = (3.8, 2.9)
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("dagger_ros", "report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


class Chart(NamedTuple):
    """A figure's data URIs, for a wide and for a narrow screen."""

    wide_uri: str
    narrow_uri: str


def render_template(template: str, **values: Any) -> bytes:
    """Return the rendered template as UTF-8."""
    return _TEMPLATES.get_template(template).render(**values).encode()


def style_axes(axes: Axes) -> None:
    """Add a grid and the legend of any labelled lines, and remove the top and right spines."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(frameon=False)


def encode_figure(figure: Figure) -> Chart:
    """Return a figure as it is, and with its panels in one column that is as wide as a phone."""
    wide_file, narrow_file = io.BytesIO(), io.BytesIO()
    figure.savefig(wide_file, format="png", dpi=180, metadata={"Software": None})
    panel_width, panel_height = _NARROW_PANEL_INCHES
    figure.set_size_inches(panel_width, panel_height * len(figure.axes))
    column = figure.add_gridspec(len(figure.axes), 1)
    for index, axes in enumerate(figure.axes):
        axes.set_subplotspec(column[index])
        axes.tick_params(labelleft=True)
    figure.savefig(narrow_file, format="webp", dpi=220, pil_kwargs={"lossless": True, "method": 0})
    return Chart(encode_data_uri("png", wide_file), encode_data_uri("webp", narrow_file))


def encode_data_uri(image_format: str, file: io.BytesIO) -> str:
    """Return the contents of an image file as a data URI."""
    return f"data:image/{image_format};base64,{base64.b64encode(file.getvalue()).decode()}"
