import io
import sys

from handkit import cli


def test_any_file_name_can_be_printed(monkeypatch):
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    monkeypatch.setattr(cli.gc, "set_threshold", lambda _: None)
    monkeypatch.setattr(cli, "main", lambda: print("手\udce4", end="", flush=True))
    cli.run()
    assert console.buffer.getvalue() == rb"\u624b\udce4"
