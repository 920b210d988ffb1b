"""Turn each input into an output of its own, so that one bad file does not lose the rest."""

import os
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import typer

from latticemrf.cli.output import ARRAY_SUFFIX, Inputs, Target, check_output, is_output_name
from latticemrf.cli.terminal import complain, describe_error
from latticemrf.io.formats import (
    NIFTI_SUFFIXES,
    SUFFIXES,
    VOLUME_SUFFIXES,
    is_nifti,
    is_tiff,
    stem_of,
    suffix_of,
)

_INPUT_SUFFIXES = (*SUFFIXES, ".avif", ".jfif", ".jp2", ".j2k", ".pnm", ".tga")


class Companions:
    """One file that goes with every input, or a folder with a file named after each."""

    def __init__(self, path: Path, kind: str) -> None:
        path.stat()  # a missing file gives one error, not one per input
        self._path, self._kind = path, kind
        self.files = sorted(path.iterdir()) if path.is_dir() else [path]
        self._by_stem: dict[str, list[Path]] = {}
        for file in self.files:
            self._by_stem.setdefault(stem_of(file), []).append(file)

    def of(self, source: Path) -> Path:
        """Return the file that goes with `source`."""
        if self.files == [self._path]:
            return self._path
        stem = stem_of(source)
        found = [file for file in self._by_stem.get(stem, []) if not file.samefile(source)]
        if len(found) != 1:
            raise ValueError(
                f"{self._path} must hold one {self._kind} named {stem}.*, not {len(found)}"
            )
        return found[0]


def list_images(sources: Sequence[Path], volume: bool | None = None) -> list[Path]:
    """Replace each folder by the images that lie directly in it, except hidden ones.

    `volume` is the flag ``--volume``, or None for a command that takes no volumes.
    """
    suffixes = {
        None: _INPUT_SUFFIXES,
        False: (*_INPUT_SUFFIXES, *NIFTI_SUFFIXES),
        True: VOLUME_SUFFIXES,
    }[volume]
    images = []
    for source in sources:
        found = [source]
        if source.is_dir():
            found = sorted(path for path in source.iterdir() if _is_input(path, suffixes))
        if not found:
            raise ValueError(
                f"{source} is a folder with no {'volumes' if volume else 'images'} in it"
            )
        images += found
    return images


def _is_input(path: Path, suffixes: Sequence[str]) -> bool:
    return suffix_of(path) in suffixes and path.name[0] != "." and not path.is_dir()


def convert_each(
    sources: Sequence[Path],
    output: str,
    convert: Callable[[Path, Target], None],
    *,
    overwrite: bool,
    other_inputs: Iterable[Path] = (),
    alpha: bool = False,
    array: bool = False,
    volume: bool | None = None,
) -> None:
    """Call `convert(source, target)` for each image. `output` names a file or a folder.

    A file in that folder is replaced only with `overwrite`, since the user did not name it.
    `volume` is as for `list_images`.
    """

    def check(source: Path, target: Target) -> None:
        is_volume = volume is not None and (volume or is_nifti(source))
        check_output(target, inputs, alpha=alpha, array=array, volume=is_volume)

    has_folder, sources = any(source.is_dir() for source in sources), list_images(sources, volume)
    inputs, path = Inputs([*sources, *other_inputs]), Path(output)
    if not output:
        raise ValueError("--output is empty")
    if not (path.is_dir() or output.endswith(("/", os.sep))):
        if len(sources) == 1 and (is_output_name(path) or not has_folder):
            check(sources[0], Target(path))
            convert(sources[0], Target(path))
            return
        if is_output_name(path):
            raise ValueError(f"{len(sources)} inputs need a folder as --output, not {path}")
    _make_folder(path)
    names = _name_outputs(list(dict.fromkeys(sources)), array)
    targets = {source: Target(path / name, overwrite) for source, name in names.items()}
    faults = _find_faults(targets, check)
    for fault in faults.values():
        complain("error", fault)
    succeeded = [
        _attempt(convert, source, target)
        for source, target in targets.items()
        if source not in faults
    ]
    if faults or not all(succeeded):
        raise typer.Exit(1)


def _make_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"cannot write in {folder}: it is not a folder")
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise ValueError(f"cannot write in {folder}: permission denied")


def folded(name: str) -> str:
    """Normalise case and Unicode, which some file systems ignore when they compare names."""
    return unicodedata.normalize("NFC", name).casefold()


def _name_outputs(sources: list[Path], array: bool) -> dict[Path, str]:
    """Name each output after its input, and keep the old extension if two names could clash."""
    stems = Counter(folded(stem_of(source)) for source in sources)
    names = {}
    for source in sources:
        stem = stem_of(source) if stems[folded(stem_of(source))] == 1 else source.name
        if array and not is_nifti(source):
            names[source] = stem + ARRAY_SUFFIX
        elif suffix_of(source) in VOLUME_SUFFIXES:
            names[source] = source.name
        else:
            names[source] = stem + (".tif" if _holds_tiff(source) else ".png")
    return names


def _holds_tiff(source: Path) -> bool:
    try:
        with source.open("rb") as file:
            return is_tiff(file.read(4))
    except OSError:  # reported when the input is read
        return False


def _find_faults(
    targets: dict[Path, Target], check: Callable[[Path, Target], None]
) -> dict[Path, str]:
    faults = {}
    owners: dict[str, Path] = {}
    for source, target in targets.items():
        owner = owners.setdefault(folded(os.path.realpath(target.path)), source)
        if owner != source:
            faults[source] = f"{source}: {target.path} is already the output of {owner}"
            continue
        try:
            check(source, target)
        except (ValueError, OSError) as error:
            faults[source] = f"{source}: {describe_error(error)}"
    return faults


def _attempt(convert: Callable[[Path, Target], None], source: Path, target: Target) -> bool:
    try:
        with warnings.catch_warnings(record=True) as caught:
            convert(source, target)
    except Exception as error:
        message = describe_error(error)
        complain("error", message if f"{source}:" in message else f"{source}: {message}")
        return False
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        complain("warning", f"{source}: {message}")
    return True
