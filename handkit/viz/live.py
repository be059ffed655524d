"""A figure that a widget's callback can change."""

import json
from pathlib import Path
from typing import Any

import anywidget
import plotly.graph_objects as go
import traitlets
from plotly.offline import get_plotlyjs

from handkit.viz.style import CONFIG, styled


class LiveFigure(anywidget.AnyWidget):
    """Change `figure`, then call `refresh`. The reader's zoom and viewpoint are kept.

    It stands in for plotly's `FigureWidget`, which can stay blank for good in a busy browser: see live.js.
    """

    _esm = Path(__file__).with_name("live.js")
    _plotly: Any = traitlets.Unicode().tag(sync=True)
    drawing: Any = traitlets.Unicode().tag(sync=True)

    def __init__(self, figure: go.Figure) -> None:
        self.figure = styled(figure).update_layout(uirevision=True)
        super().__init__(_plotly=get_plotlyjs(), drawing=self._drawing())

    def refresh(self) -> None:
        self.drawing = self._drawing()

    def _drawing(self) -> str:
        return json.dumps(json.loads(self.figure.to_json()) | {"config": CONFIG})
