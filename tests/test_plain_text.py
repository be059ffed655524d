import numpy as np
import pandas as pd

from handkit import viz

NAME, SHOWN = "<b>it's</b> $x$ &amp; %{y}", "&lt;b&gt;it's&lt;/b&gt; &#36;x&#36; &amp;amp; %&#123;y}"


def test_names_are_not_read_as_markup():
    assert viz.plain_text(NAME) == SHOWN
    for figure in (
        viz.heatmaps({NAME: np.eye(2)}, NAME),
        viz.gallery([np.zeros((4, 4, 3), "u1")], [NAME], NAME),
    ):
        assert figure.layout.title.text == figure.layout.annotations[0].text == SHOWN


def test_every_curve_has_its_name():
    history = pd.DataFrame({"images_seen": [1], "loss": [2], f"loss/{NAME}": [2], "gradient_norm": [3]})
    figure = viz.curves(history, NAME)
    assert [figure.layout.title.text, *(line.name for line in figure.data)] == [SHOWN, "total", SHOWN]
    assert viz.curves(history, columns=["gradient_norm"]).data[0].name == "gradient_norm"
