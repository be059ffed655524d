import numpy as np
from test_plain_text import NAME, SHOWN

from handkit import viz


def test_names_in_3d_are_not_read_as_markup():
    traces = [
        viz.mesh_trace(np.eye(3), [[0, 1, 2]], name=NAME),
        viz.skeleton_trace(np.ones((21, 3)), name=NAME),
    ]
    figure = viz.scene(traces, NAME)
    assert {figure.layout.title.text, *(trace.name for trace in figure.data)} == {SHOWN}
