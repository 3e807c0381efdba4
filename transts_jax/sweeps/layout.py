"""A sweep's fits gathered by method and setting, and set as a table."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from transts_jax.core.names import check_choice
from transts_jax.sweeps.batching import FRESH_CORRUPTION, NOISY_TEST, STATUS
from transts_jax.sweeps.variants import ANCHORS, ORACLE, TRUE_TRANSITION, is_oracle
from transts_jax.typesetting.latex import latex_table
from transts_jax.typesetting.quantities import best_places, format_value, heading

Table = Mapping[str, Any]
Setting = tuple[Any, ...]

_REPEATS = {"seed": "seeds", "bootstrap": "draws of the validation rows"}
_AXIS_HEADINGS = {
    "method": "Method",
    "noise_kind": "Noise",
    "noise_rate": "Noise rate",
    "val_size": "Validation rows",
    "percentile": "τ",
    "num_anchors": "Anchors",
}


def axes_of(sweep: Table) -> tuple[str, ...]:
    """The columns between `transition` and `temperature`."""
    names = [name for name in sweep if name not in ("mode", "transition")]
    return tuple(itertools.takewhile(lambda name: name != "temperature", names))


def setting_axes(sweep: Table) -> list[str]:
    """The axes that are neither the method nor repeats of one setting."""
    return [axis for axis in axes_of(sweep) if axis not in ("method", *_REPEATS)]


def measures(sweep: Table) -> list[str]:
    """The columns that hold outcomes, with the matrix error first as in the paper."""
    others = ("mode", "transition", *axes_of(sweep), *STATUS, NOISY_TEST)
    names = [name for name in sweep if name not in others and not np.isnan(sweep[name]).all()]
    return sorted(names, key=lambda name: {"matrix_error": 0, "ece": 1}.get(name, 2))


def chosen_measures(sweep: Table, metrics: str | Sequence[str] | None) -> list[str]:
    """Checks the user's choice. None is ECE, or else the last of the outcomes."""
    known = measures(sweep)
    if metrics is None:
        metrics = ["ece"] if "ece" in known else known[-1:]
    names = [metrics] if isinstance(metrics, str) else list(metrics)
    for name in names or [""]:
        check_choice("column of the sweep", name, known)
    return names


def axis_heading(axis: str) -> str:
    """An option goes by its own name."""
    return _AXIS_HEADINGS.get(axis, axis)


def label(axis: str, value: Any) -> str:
    """Returns a value of an axis as text."""
    if axis in ("noise_rate", "percentile"):
        return f"{value * (100 if axis == 'noise_rate' else 1):.7g}%"
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def _full_names(sweep: Table) -> list[str]:
    """Each row's method, with a source of the matrix that `transition=` gave it."""
    pairs = zip(sweep.get("method", ()), sweep["transition"], strict=False)
    return [
        str(name)
        if source in ("", "anchor") or "+" in name or name == TRUE_TRANSITION
        else f"{name}+{source}"
        for name, source in pairs
    ]


class Groups(NamedTuple):
    """The repeats of each method in each setting.

    A method that lacks an option has the same fits for every value of it.

    Attributes:
        axes: What the entries of a setting are.
        methods: In the user's order. A sweep without that axis has the one method "".
        fits: For each setting, the rows of the sweep that belong to each method.
    """

    axes: list[str]
    methods: list[str]
    fits: dict[Setting, dict[str, list[int]]]

    @classmethod
    def of(cls, sweep: Table) -> "Groups":
        axes, count = setting_axes(sweep), len(sweep["temperature"])
        methods = _full_names(sweep) or [""] * count
        columns = [sweep[axis].tolist() for axis in axes]
        values = [[x for x in dict.fromkeys(column) if x is not None] for column in columns]
        fits: dict[Setting, dict[str, list[int]]] = {}
        for row, method in enumerate(methods):
            own = (x if c[row] is None else [c[row]] for c, x in zip(columns, values, strict=True))
            for setting in itertools.product(*own):
                fits.setdefault(setting, {}).setdefault(method, []).append(row)
        return cls(axes, list(dict.fromkeys(methods)), fits)

    def labels(self, setting: Setting) -> list[str]:
        """The entries of a setting as text."""
        return list(map(label, self.axes, setting))


def _mean(values: Any) -> float | None:
    """A method that failed in some repeats does not compete."""
    return float(values.mean()) if len(values) and np.isfinite(values).all() else None


def cell(name: str, values: Any) -> str:
    """The mean, with the standard deviation if there are repeats, and their count if any failed."""
    known = values[~np.isnan(values)]
    mean = format_value(name, _mean(known), signed=name == "matrix_error")
    text = mean if len(known) < 2 else f"{mean} ± {format_value(name, known.std(ddof=1))}"
    return f"{text} ({len(known)} of {len(values)})" if 0 < len(known) < len(values) else text


def description(sweep: Table) -> str:
    """Says where the labels and the matrix came from."""
    source, is_fresh = sweep["transition"][0], sweep["mode"][0] == FRESH_CORRUPTION
    stacked = ", with a network trained under each noise" if "noise_kind" in sweep else ""
    fresh = "new noise is added to one model's clean validation labels"
    if "method" in sweep and not is_fresh:
        return f"Each method is fitted on the given validation labels{stacked}."
    if "method" in sweep:
        blind = np.isin(sweep["transition"], ANCHORS).any()
        caveat = " Anchors do not see that noise, so this is not published TransTS." * bool(blind)
        return f"Fresh corruption: {fresh}.{caveat}"
    if not is_fresh:
        return f"Published TransTS: the noise matrix comes from anchors{stacked}."
    matrix = "is the true one: an oracle" if source == ORACLE else f"is estimated by {source}"
    return f"Fresh corruption, not published TransTS: {fresh}, and the noise matrix {matrix}."


def _oracles(sweep: Table) -> list[str]:
    pairs = zip(_full_names(sweep), sweep["transition"], strict=False)
    return list(dict.fromkeys(name for name, source in pairs if is_oracle(name, source)))


def caveats(sweep: Table) -> list[str]:
    """The fits that went wrong, and then how to read a cell."""
    troubles = {
        "ended at the lowest or highest temperature allowed": sweep["at_bound"],
        "did not converge": ~sweep["converged"],
    }
    notes = [f"{x.sum()} of {len(x)} fits {what}." for what, x in troubles.items() if x.any()]
    repeats = [what for axis, what in _REPEATS.items() if len(set(sweep.get(axis, ()))) > 1]
    if repeats and any(
        len(x) > 1 for fits in Groups.of(sweep).fits.values() for x in fits.values()
    ):
        notes.append(f"Cells are the mean ± the standard deviation over {' and '.join(repeats)}.")
    if NOISY_TEST in sweep:
        notes.append("The test labels are noisy, so the metrics are estimates, by auto's matrix.")
    if oracles := _oracles(sweep):
        notes.append(f"Oracles know the true classes or the true matrix: {', '.join(oracles)}.")
    return notes


def to_latex(sweep: Table, metrics: str | Sequence[str] | None, table_label: str) -> str:
    """A row for each setting and a column for each method, or a row for each method if it can."""
    groups = Groups.of(sweep)
    by_method = bool(groups.axes) and "method" in sweep
    names = chosen_measures(sweep, metrics) if by_method or metrics is not None else measures(sweep)
    # An oracle competes only with other oracles.
    rivals = [x for x in groups.methods if x not in _oracles(sweep)] or groups.methods
    text, best = dict[Any, str](), set[Any]()
    for (setting, fits), name in itertools.product(groups.fits.items(), names):
        values = {method: sweep[name][fits.get(method, [])] for method in groups.methods}
        text |= {(setting, method, name): cell(name, x) for method, x in values.items()}
        places = best_places(name, [_mean(values[method]) for method in rivals])
        best |= {(setting, rivals[place], name) for place in places}

    if by_method:
        columns = list(itertools.product(names, groups.methods))
        axes, headings = groups.axes, [method for _, method in columns]
        spanners = [""] * len(axes) + [f"{heading(name)}, by method" for name, _ in columns]
        lines = [(groups.labels(x), [(x, m, name) for name, m in columns]) for x in groups.fits]
    else:
        axes, headings, spanners = groups.axes or ["method"], [*map(heading, names)], []
        lines = [
            (groups.labels(x) or [method or "transts"], [(x, method, name) for name in names])
            for x, method in itertools.product(groups.fits, groups.methods)
        ]
    stressed = ["Bold marks the best mean among the methods."] if best else []
    return latex_table(
        [*map(axis_heading, axes), *headings],
        [[*labels, *(text[key] for key in keys)] for labels, keys in lines],
        num_label_columns=len(axes),
        caption=" ".join([description(sweep), *caveats(sweep), *stressed]),
        label=table_label,
        spanners=spanners,
        bold={
            (row, len(axes) + column)
            for row, (_, keys) in enumerate(lines)
            for column, key in enumerate(keys)
            if key in best
        },
    )
