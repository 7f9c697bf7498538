"""Finding, reading and writing flagfiles."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from dqn_jax.errors import InputError, suggestion

_PACKAGE = Path(__file__).parent
# A wheel holds a copy of the presets and examples in experiments/; a clone has the originals.
PRESETS = _PACKAGE / "presets" if (_PACKAGE / "presets").is_dir() else _PACKAGE.parent / "experiments"

# shlex's own comments would also cut `run#1` short.
_QUOTED_OR_COMMENT = re.compile(r"""("[^"]*"|'[^']*')|(?:^|\s)(?:#|//).*""")


def presets() -> dict[str, str]:
    """Each preset's name, and the comment on its first line."""
    files = sorted(PRESETS.glob("*.flags"))
    return {file.name: file.read_text(encoding="utf-8").splitlines()[0].removeprefix("# ") for file in files}


def expand(arguments: Sequence[str], parents: tuple[Path, ...] = ()) -> tuple[list[str], str]:
    """Returns the arguments with each --flagfile replaced by its contents, and the last flagfile's stem."""
    expanded: list[str] = []
    stem = ""
    remaining = iter(arguments)
    for argument in remaining:
        flag, equals, name = argument.partition("=")
        if flag not in ("--flagfile", "-flagfile"):
            expanded.append(argument)
            continue
        file = _find(name if equals else next(remaining, ""), parents)
        if file in parents:
            raise InputError(f"Flagfiles include each other in a circle: {' -> '.join(map(str, (*parents, file)))}")
        if not (words := list(_words(file))):
            raise InputError(f"{file} holds no flags. Was it saved?")
        expanded += expand(words, (*parents, file))[0]
        stem = file.stem
    return expanded, stem


def as_flagfile(texts: Mapping[str, str]) -> str:
    return "".join(f"--{name}={shlex.quote(text) if text else ''}\n" for name, text in texts.items())


def search(name: str, *folders: Path) -> Path | None:
    """Looks in the working directory, then in `folders`, then among the shipped presets and examples."""
    files = (folder / os.path.expanduser(name) for folder in (Path(), *folders, PRESETS))
    return next((file.resolve() for file in files if file.is_file()), None)


def _find(name: str, parents: tuple[Path, ...]) -> Path:
    if file := search(name, *(parent.parent for parent in parents[-1:])):
        return file
    known = presets()
    hint = suggestion(name, known) or f" The presets are {', '.join(known)}."
    raise InputError(f"--flagfile={name}: no such file.{hint}")


def _words(file: Path) -> Iterator[str]:
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read {file}, which must be UTF-8 text: {error}") from None
    for line_number, line in enumerate(lines, start=1):
        lexer = shlex.shlex(_QUOTED_OR_COMMENT.sub(r"\1", line).rstrip().removesuffix(" \\"), posix=True)
        lexer.whitespace_split = True
        lexer.whitespace += "\N{NO-BREAK SPACE}"
        lexer.commenters = lexer.escape = ""  # backslashes belong to Windows paths
        try:
            yield from list(lexer)
        except ValueError as error:
            raise InputError(f"{file}, line {line_number}: {error}: {line.strip()}") from None
