"""A static copy of a checkout's course and docs, to read from a disk or to put on any web server."""

import os
import shutil
import sys
from html import escape
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from bs4 import BeautifulSoup

from handkit.course import pages
from handkit.course.lab import COURSE


def build_site(out: Path, course: Path = COURSE) -> Path:
    """Write a page for the README, each notebook and doc, and each file that they link to. Returns the index.

    A link to a missing file or heading is an error, and then nothing is written.
    """
    course = course.resolve()
    lessons = sorted(course.glob("notebooks/*.ipynb"))
    waiting = [course / "README.md", *lessons, *sorted(course.glob("docs/*.md"))]
    trees: dict[Path, BeautifulSoup] = {}
    pictures, anchors = set(), []

    def place(source: Path) -> Path:
        name = source.relative_to(course)
        if name == Path("README.md"):
            return out / "index.html"
        return out / f"{name.with_suffix('') if name.suffix in ('.md', '.ipynb') else name}.html"

    while waiting:
        if (source := waiting.pop()) in trees:
            continue
        trees[source] = _read(source)
        for tag in trees[source].select("a[href], img[src]"):
            link = urlsplit(str(tag.get("href", tag.get("src"))))
            if link.scheme or link.netloc:
                continue
            target = (source.parent / unquote(link.path)).resolve() if link.path else source
            if not (target.exists() and target.is_relative_to(course)):
                raise ValueError(
                    f"{source} links to {link.path}, which is not in the course. Correct the link."
                )
            if target.is_dir():
                tag.unwrap()
            elif tag.name == "img" or target.suffix in (".svg", ".png", ".jpg"):
                pictures.add(target.relative_to(course))
            else:
                waiting.append(target)
                anchors += [(source, target, unquote(link.fragment))] if link.fragment else []
                tag["href"] = link._replace(path=_relative(place(target), place(source))).geturl()
    for source, target, anchor in anchors:
        if not trees[target].find(id=anchor):
            raise ValueError(f"{source} links to #{anchor}, which {target.name} lacks. Correct the link.")

    for name in pictures:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(course / name, out / name)
    titles = {source: pages.title_of(tree, source) for source, tree in trees.items()}
    before, after = (
        dict(zip(*pair, strict=False)) for pair in ((lessons[1:], lessons), (lessons, lessons[1:]))
    )
    for source, tree in trees.items():
        page = place(source)
        steps = [
            (before.get(source), "← {}"),
            (course / "README.md", "Contents"),
            (after.get(source), "{} →"),
        ]
        menu = "".join(
            f'<a href="{_relative(place(to), page)}">{escape(label.format(titles[to]))}</a>'
            for to, label in steps
            if to and to != source
        )
        head = f'<link rel="stylesheet" href="{_relative(out / "course.css", page)}">'
        if tree.select_one(".plot"):
            head += f'<script defer src="{_relative(out / "course.js", page)}"></script>'
        body = f"<nav>{menu}</nav><main>{tree}</main><nav>{menu}</nav>"
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text(pages.document(titles[source], head, body), "utf-8")
    (out / "course.css").write_text(pages.style(), "utf-8")
    (out / "course.js").write_text(pages.script(), "utf-8")
    return out / "index.html"


def _read(source: Path) -> BeautifulSoup:
    if source.suffix == ".ipynb":
        return pages.parse(pages.notebook_html(source))
    text = source.read_text("utf-8")
    return pages.parse(pages.markdown_html(text) if source.suffix == ".md" else f"<pre>{escape(text)}</pre>")


def _relative(target: Path, page: Path) -> str:
    return quote(Path(os.path.relpath(target, page.parent)).as_posix())


if __name__ == "__main__":
    try:
        print(f"Open {build_site(Path(sys.argv[1])).resolve().as_uri()}")
    except (ValueError, OSError) as error:
        sys.exit(f"handkit: {error}")
