"""Names that a figure shows letter for letter."""

import html


def plain_text(text: object) -> str:
    """For a title, legend, tick or hover label, in which plotly would read tags, entities, `$TeX$` and `%{fields}`.

    `gallery`, `heatmaps` and `curves` do this to their own titles and names. Give an axis of names `type="category"`.
    """
    return html.escape(str(text), quote=False).replace("$", "&#36;").replace("%{", "%&#123;")
