"""A field through time, as an animated image."""

import io

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from colloca.problem.problem import Problem
from colloca.results.figures import draw_map, label_axes
from colloca.results.views import Sampled, colours_for, display_order, heights_of, panel_title, spread

_FRAMES = 30


def animation(problem: Problem, name: str, field: Sampled) -> bytes:
    """A GIF of a curve, a map, or the map of a solid's middle slice. The problem has time and space."""
    time, space, box = problem.scope.time, display_order(problem), problem.box
    assert time is not None
    shown, others = space[:2], {axis: float(box.centre[axis]) for axis in (*space[2:], *problem.scope.parameters)}
    cuts = [others | {time: moment} for moment in np.linspace(*box.ends(time), _FRAMES).tolist()]
    heights = np.array(
        [
            heights_of(problem, field, shown, cut, (41 if problem.scope.vector else 101) if shown[1:] else 801)
            for cut in cuts
        ]
    )
    canvas = FigureCanvasAgg(figure := Figure(figsize=(6, 4.2), dpi=90))
    axes = figure.add_subplot()
    if shown[1:]:
        image = draw_map(axes, problem, heights[0], shown, cuts[0], colours_for(heights))
    else:
        (line,) = axes.plot(np.linspace(*box.ends(shown[0]), heights.shape[1]), heights[0])
        finite = heights[np.isfinite(heights)]
        axes.update_datalim([(box.low[shown[0]], end) for end in (finite.min(), finite.max())] if finite.size else [])
        axes.autoscale_view()
        label_axes(axes, problem, shown)
    frames = []
    for cut, now in zip(cuts, heights):
        image.set_data(spread(now) if problem.domain.shape else now) if shown[1:] else line.set_ydata(now)
        axes.set_title(panel_title(problem, name, cut), parse_math=False)
        canvas.draw()
        frames.append(Image.fromarray(np.array(canvas.buffer_rgba())).convert("RGB"))
    frames[0].save(buffer := io.BytesIO(), "GIF", save_all=True, append_images=frames[1:], duration=150, loop=0)
    return buffer.getvalue()
