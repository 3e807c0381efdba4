"""What the user says about where a data set lies and how to read it."""

import dataclasses
from pathlib import Path


@dataclasses.dataclass(frozen=True)
class Source:
    """The config fields `data.dir`, `data.label_set` and `data.image_size`."""

    folder: Path | None = None
    label_set: str | None = None
    image_size: int | None = None

    def __post_init__(self) -> None:
        if self.folder is not None:
            # A shell leaves the tilde in --config.data.dir=~/data as it is.
            object.__setattr__(self, "folder", Path(self.folder).expanduser())
        size = self.image_size
        if size is not None and (type(size) is not int or size < 1):
            raise ValueError(f"data.image_size must be a positive whole number, not {size!r}.")

    def refuse_unused(
        self, name: str, *, folder: bool = True, label_set: bool = False, image_size: bool = False
    ) -> None:
        """Raises if an option is set that the data set has no use for. True marks those it uses."""
        for field, value, used in (
            ("data.dir", self.folder, folder),
            ("data.label_set", self.label_set, label_set),
            ("data.image_size", self.image_size, image_size),
        ):
            if value is not None and not used:
                raise ValueError(
                    f"{name} has no use for {field}, which is {value}. Leave it unset."
                )

    def required_folder(self, name: str, advice: str) -> Path:
        """Returns the folder of a data set that cannot be downloaded, or raises with `advice`."""
        if self.folder is None:
            raise FileNotFoundError(f"{name} needs data.dir. {advice}")
        if not self.folder.exists():
            raise FileNotFoundError(f"data.dir is {self.folder}, which does not exist. {advice}")
        return self.folder
