"""A figure that is laid out once, and then saved in several formats.

Most of the time of saving goes into placing ticks, texts and the legend, which no format changes.
"""

from collections.abc import Callable
from typing import Any

from matplotlib.artist import Artist
from matplotlib.backend_bases import GraphicsContextBase, RendererBase
from matplotlib.transforms import Affine2D, Transform

from karmic_sim.reporting.drawing.style import PaperFigure, styled, text_size

Stroke = Callable[[RendererBase, GraphicsContextBase, Transform], None]


def recorded(figure: PaperFigure) -> PaperFigure:
    """A figure that looks the same, and holds only the finished strokes."""
    recorder = _Recorder()
    with styled():
        figure.set_dpi(72)
        figure.draw(recorder)
        copy = PaperFigure(figsize=tuple(figure.get_size_inches()))
    copy.add_artist(_Strokes(recorder.strokes))
    return copy


class _Recorder(RendererBase):
    """Its unit is the point."""

    def __init__(self) -> None:
        super().__init__()
        self.strokes: list[tuple[GraphicsContextBase, Stroke]] = []

    def flipy(self) -> bool:
        return False

    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> Any:
        return text_size(s, prop, ismath)

    def draw_path(self, gc: Any, path: Any, transform: Any, rgbFace: Any = None) -> None:
        place = transform.frozen()
        self._keep(gc, lambda to, look, scale: to.draw_path(look, path, place + scale, rgbFace))

    def draw_markers(
        self, gc: Any, marker: Any, size: Any, path: Any, transform: Any, rgbFace: Any = None
    ) -> None:
        size, place = size.frozen(), transform.frozen()

        def stroke(to: RendererBase, look: GraphicsContextBase, scale: Transform) -> None:
            to.draw_markers(look, marker, size + scale, path, place + scale, rgbFace)

        self._keep(gc, stroke)

    def draw_text(  # type: ignore[override]
        self, gc: Any, x: float, y: float, s: str, prop: Any, angle: float, **options: Any
    ) -> None:
        def stroke(to: RendererBase, look: GraphicsContextBase, scale: Transform) -> None:
            left, height = scale.transform((x, y))
            height = to.get_canvas_width_height()[1] - height if to.flipy() else height
            to.draw_text(look, left, height, s, prop, angle, ismath=options["ismath"])

        self._keep(gc, stroke)

    def _keep(self, gc: GraphicsContextBase, stroke: Stroke) -> None:
        look = GraphicsContextBase()
        look.copy_properties(gc)
        self.strokes.append((look, stroke))


class _Strokes(Artist):
    def __init__(self, strokes: list[tuple[GraphicsContextBase, Stroke]]) -> None:
        super().__init__()
        self._strokes = strokes

    def draw(self, renderer: RendererBase) -> None:
        dots: Any = renderer.points_to_pixels(1.0)
        scale = Affine2D().scale(dots)
        for kept, stroke in self._strokes:
            look = renderer.new_gc()
            GraphicsContextBase.copy_properties(look, kept)
            if (clip := kept.get_clip_rectangle()) is not None:
                look.set_clip_rectangle(clip.transformed(scale))
            stroke(renderer, look, scale)
            look.restore()
