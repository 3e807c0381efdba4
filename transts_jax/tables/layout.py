"""What a user can say about a table."""

import dataclasses


@dataclasses.dataclass(frozen=True, kw_only=True)
class Layout:
    """Each field is the flag of the same name. Whatever is left unsaid is found from the table.

    An entry of `label`, `scores` or `embeddings` is a column, a list with commas, or a pattern.
    """

    label: tuple[str, ...] = ()
    scores: tuple[str, ...] = ()
    embeddings: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
    label_base: int | None = None
    positive: str | None = None
    percent: bool | None = None
    verified: str | None = None
    weights: str | None = None
    id: str | None = None
    annotator: str | None = None
    sheet: str | None = None
    header_line: int | None = None
    encoding: str | None = None
    split: str = "test_"  # No flag: the arrays of an .npz to prefer, if none is named.

    @property
    def mentioned(self) -> list[str]:
        """The columns that were named, which show where in a file the table is."""
        entries = (
            *self.label,
            *self.scores,
            *self.embeddings,
            self.verified,
            self.weights,
            self.id,
        )
        return [name for entry in entries if entry for name in (entry, *entry.split(","))]
