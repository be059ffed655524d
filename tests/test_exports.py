import pandas as pd

from handkit.experiments.comparison import Sweep


def test_an_export_keeps_what_it_replaces(tmp_path):
    row = {"variant": "a", "seed": 0, "run": "a-0", "protocol": "eanet", "mpjpe_all_mm": 1.0}
    (tmp_path / "table.tex").write_text("my edits")
    for _ in range(2):
        Sweep(pd.DataFrame([row]), {}).export(tmp_path / "table")
    assert [path.read_text() for path in tmp_path.glob("*earlier*")] == ["my edits"]
    assert "tabular" in (tmp_path / "table.tex").read_text()
