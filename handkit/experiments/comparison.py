"""Which differences in a sweep are real: means, paired intervals and verdicts on the papers' claims."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float

from handkit.files import atomic

# Each is (better, worse, column). A claim is judged in any sweep that has its variants.
CLAIMS = [
    *(
        ("1 stage", other, column)
        for other in ("0 stages", "2 stages")
        for column in ("mpjpe_all_mm", "mpvpe_all_mm")
    ),
    ("1 stage", "0 stages", "mrrpe_mm"),
    ("1 stage", "cross-attention", "mpjpe_two_mm"),
    *(
        (better, worse, column)
        for better, worse in [
            ("printed", "baseline"),
            ("printed", "dgcnn"),
            ("printed", "chebconv"),
            ("dgcnn", "baseline"),
            ("chebconv", "baseline"),
        ]
        for column in ("hand_error_mm", "object_error_mm2")
    ),
]


def paired_interval(
    by_seed: Float[np.ndarray, " seeds"], by_frame: Float[np.ndarray, " frames"]
) -> tuple[float, float]:
    """A 95% interval for a mean difference, given its value for each seed, and for each frame over the seeds.

    Other seeds and other test frames would each move the mean, so their variances add. The degrees of freedom
    are Welch and Satterthwaite's. Noise that belongs to one seed on one frame is in both, so it errs on the wide side.
    """
    from scipy.stats import t

    samples = by_seed, by_frame[~np.isnan(by_frame)]
    if min(map(len, samples)) < 2:
        return -np.inf, np.inf
    variances = np.array([values.var(ddof=1) / len(values) for values in samples])
    freedom = (
        variances.sum() ** 2 / (variances**2 / [len(values) - 1 for values in samples]).sum()
        if variances.any()
        else 1
    )
    reach = t.ppf(0.975, freedom) * np.sqrt(variances.sum())
    return float(by_seed.mean() - reach), float(by_seed.mean() + reach)


def verdict(low: float, high: float, **_: float) -> str:
    """On the claim that a difference is below zero, given its interval."""
    return "holds" if high < 0 else "reversed" if low > 0 else "not resolved at this scale"


@dataclass(frozen=True, eq=False)
class Sweep:
    runs: pd.DataFrame  # one row a run
    per_frame: dict[tuple[str, int], dict[str, np.ndarray]]  # by variant and seed, then column
    # Each run's history, with its variant and seed.
    curves: pd.DataFrame = field(default_factory=pd.DataFrame)

    def summary(self) -> pd.DataFrame:
        """Each variant's mean ± standard deviation over its seeds, as text."""
        numbers = self.runs.drop(columns=["seed", "run", "protocol"]).groupby("variant", sort=False)
        table = numbers.agg(_mean_and_spread)
        table.insert(0, "seeds", numbers.size())
        table.insert(0, "protocol", self.runs.groupby("variant")["protocol"].first())
        return table.reset_index()

    def difference(self, variant: str, other: str, column: str) -> dict[str, float]:
        """`variant` minus `other`, paired by seed and by frame, with its 95% interval."""
        by_seed = self.runs.pivot(index="seed", columns="variant", values=column)
        gaps = (by_seed[variant] - by_seed[other]).to_numpy()
        by_frame = np.mean(
            [
                self.per_frame[variant, seed][column] - self.per_frame[other, seed][column]
                for seed in by_seed.index
            ],
            axis=0,
        )
        low, high = paired_interval(gaps, by_frame)
        return {"difference": float(gaps.mean()), "low": low, "high": high}

    def verdicts(self, claims: Sequence[tuple[str, str, str]] = CLAIMS) -> pd.DataFrame:
        """The papers' claims that this sweep can test, or your own. Intervals are not corrected for their number."""
        rows = []
        for better, worse, column in claims:
            if {better, worse} <= set(self.runs["variant"]) and column in self.runs.dropna(axis=1):
                gap = self.difference(better, worse, column)
                rows.append(
                    {"claim": f"{better} beats {worse}", "column": column, **gap, "verdict": verdict(**gap)}
                )
        return pd.DataFrame(rows, columns=["claim", "column", "difference", "low", "high", "verdict"]).round(
            2
        )

    def export(self, stem: str | Path) -> None:
        """Write the runs to STEM.csv, and the summary and verdicts to STEM.md and STEM.tex. Names stay text."""
        tables = [table.astype(str) for table in (self.summary(), self.verdicts()) if len(table)]
        # A spreadsheet would run a name that starts like a formula.
        as_text = self.runs.replace(dict.fromkeys(("variant", "run"), r"^(?=[=+\-@\t\r])"), "'", regex=True)
        texts = {
            ".csv": as_text.to_csv(index=False, lineterminator="\n"),
            ".md": "\n".join(map(_markdown, tables)),
            ".tex": "\n".join(map(_latex, tables)),
        }
        for suffix, text in texts.items():
            path, content = Path(f"{stem}{suffix}"), text.encode()
            with atomic(path) as partial:
                partial.write_bytes(content)
                if path.exists() and (earlier := path.read_bytes()) != content:  # someone may have edited it
                    names = (Path(f"{stem}.earlier-{number}{suffix}") for number in count(1))
                    next(name for name in names if not name.exists()).write_bytes(earlier)


def _mean_and_spread(values: pd.Series) -> str:
    if values.isna().any():
        return "n/a"
    if values.dtype.kind == "i":
        return f"{values.mean():,.0f}"
    return f"{values.mean():.2f}" + (f" ± {values.std():.2f}" if values.nunique() > 1 else "")


def _markdown(table: pd.DataFrame) -> str:
    rows = [
        [re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", " ".join(cell.split())) for cell in row]
        for row in [table.columns, *table.to_numpy()]
    ]
    rows.insert(1, ["---"] * table.shape[1])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _latex(table: pd.DataFrame) -> str:
    """Escaped here because pandas leaves <, > and |, which LaTeX's default font prints as other signs."""
    names = {
        "\\": "backslash",
        "~": "asciitilde",
        "^": "asciicircum",
        "<": "less",
        ">": "greater",
        "|": "bar",
    }
    escapes = {sign: f"\\text{name}{{}}" for sign, name in names.items()} | {
        sign: f"\\{sign}" for sign in "&%$#_{}"
    }
    header, *rows = (
        "{}"
        + " & ".join("".join(escapes.get(sign, sign) for sign in " ".join(cell.split())) for cell in row)
        + r" \\"
        for row in [table.columns, *table.to_numpy()]
    )
    return "\n".join(
        [f"\\begin{{tabular}}{{{'l' * table.shape[1]}}}", header, r"\hline", *rows, "\\end{tabular}\n"]
    )
