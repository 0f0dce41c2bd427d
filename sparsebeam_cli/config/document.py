"""A config or scene as the user wrote it: YAML or a dict, with overrides and line numbers."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from os import PathLike, fspath
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.limits import MAX_CONFIG_BYTES, refuse_above
from sparsebeam_cli.settings import as_listed

ConfigSource = str | PathLike[str] | Mapping[str, Any] | None
KeyPath = tuple[Any, ...]

_MAX_DEPTH = 16
# Keys that exclude each other: overriding one takes the other out.
_ALTERNATIVES = (
    ("frequencies_hz", "range_hz"),
    ("sound_speed_m_s", "temperature_c"),
    ("snr_db", "noise_db"),
)


@dataclass
class Document:
    content: dict[Any, Any] = field(default_factory=dict)
    path: Path | None = None
    overridden: dict[KeyPath, str] = field(default_factory=dict)  # the text of each override
    typed_words: set[str] = field(default_factory=set)  # each text value in the overrides
    files: list[Path] = field(default_factory=list)  # all that were read: never to be replaced

    def locate(self, name: str) -> Path:
        """The file that the document names: beside it, or here if named on the command line."""
        folder = Path() if name in self.typed_words or self.path is None else self.path.parent
        relative = Path(name.replace("\\", "/") if not PureWindowsPath(name).drive else name)
        path = (folder / relative.expanduser()).absolute()
        self.files.append(path)
        return path

    def place_of(self, keys: KeyPath) -> str:
        """Where the user wrote `keys`, as the start of a message."""
        for overridden, text in self.overridden.items():
            shared = min(len(keys), len(overridden))
            if keys and keys[:shared] == overridden[:shared] and len(keys) >= len(overridden) - 1:
                return f"--set {text}"
        if self.path is None:
            return "Config"
        node = _parser().compose(self.path.read_bytes())
        line = None
        for key in keys:
            if isinstance(node, MappingNode):
                pairs = (pair for pair in node.value if pair[0].value == str(key))
                marked, node = next(pairs, (None, None))
            elif isinstance(node, SequenceNode) and isinstance(key, int):
                marked = node = node.value[key]
            else:
                break
            line = marked.start_mark.line + 1 if marked else line
        return f"{self.path}, line {line}" if line else str(self.path)


def read_document(source: ConfigSource, overrides: Iterable[str] = ()) -> Document:
    """`overrides` are KEY=VALUE, with dotted keys and YAML values."""
    if source is None or isinstance(source, Mapping):
        document = Document(_plain(source or {}))
    else:
        path = Path(source)
        try:
            with path.open("rb") as file:
                text = file.read(MAX_CONFIG_BYTES + 1)
        except OSError as error:
            raise InputError(f"Cannot read {path} ({error.strerror}); check the path.") from None
        fix = "put long lists in files of their own"
        refuse_above(MAX_CONFIG_BYTES, len(text), f"or more bytes in {path}", fix)
        content = _parse(text, str(path)) or {}
        if not isinstance(content, dict):
            raise InputError(f"{path} holds no 'key: value' lines; see `sparsebeam init`.")
        document = Document(content, path, files=[path])
    for override in overrides:
        _override(document, override)
    return document


def _override(document: Document, text: str) -> None:
    dotted, equals, value = text.partition("=")
    if not equals or not dotted.strip():
        raise InputError(f"--set {text} has no KEY=VALUE; write, say, --set method.name=cbf.")
    keys: list[str] = []
    section = document.content
    *parents, last = dotted.strip().split(".")
    for typed in parents:
        keys.append(as_listed(typed, map(str, section)))
        inner = section.get(keys[-1])
        if not isinstance(inner, dict):
            is_method_name = [key.lower() for key in keys] == ["method"] and inner is not None
            section[keys[-1]] = {"name": inner} if is_method_name else {}
        section = section[keys[-1]]
    keys.append(as_listed(last, map(str, section)))
    section[keys[-1]] = _parse(value, f"--set {text}")
    for alternatives in _ALTERNATIVES:
        if keys[-1] in alternatives and section[keys[-1]] is not None:
            section.pop(alternatives[1 - alternatives.index(keys[-1])], None)
    document.overridden[tuple(keys)] = text
    document.typed_words.update(_words(section[keys[-1]]))


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _words(each)


class _KeysAsTyped(SafeConstructor):
    """Regions named 007 or 1.10 must not become 7 and 1.1."""

    def flatten_mapping(self, node: Any) -> None:
        for key, _ in node.value:
            if isinstance(key, ScalarNode) and key.value != "<<":
                key.tag = "tag:yaml.org,2002:str"
        super().flatten_mapping(node)


def _parser() -> YAML:
    parser = YAML(typ="safe", pure=True)
    parser.Constructor = _KeysAsTyped
    parser.max_depth = _MAX_DEPTH
    return parser


def _parse(text: bytes | str, name: str) -> Any:
    try:
        # Aliases can unfold a few lines into gigabytes; no honest file has more values than bytes.
        return _plain(_parser().load(text), iter(range(MAX_CONFIG_BYTES)))
    except ReaderError:
        raise InputError(f"{name} is not UTF-8 text; save it as UTF-8.") from None
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{name}, line {mark.line + 1}" if mark and isinstance(text, bytes) else name
        problem = " ".join(str(getattr(error, "problem", error)).split())
        fix = "indent with spaces, not tabs" if "'\\t'" in problem else "correct the YAML there"
        if isinstance(text, bytes) and ":\N{NO-BREAK SPACE}".encode() in text:
            fix = "replace the no-break spaces after its colons with plain ones"
        raise InputError(f"{place}: {problem}; {fix}.") from None
    except (ValueError, TypeError) as error:
        raise InputError(f"{name}: {error}; correct the YAML, or put the text in quotes.") from None


def _plain(value: Any, budget: Any = None, depth: int = 0) -> Any:
    """A copy in the types of JSON: Python callers pass tuples, arrays and paths."""
    if depth > _MAX_DEPTH or (budget is not None and next(budget, None) is None):
        raise InputError("its aliases or nesting unfold past the size limit of a config")
    if isinstance(value, Mapping):
        return {str(key): _plain(each, budget, depth + 1) for key, each in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(each, budget, depth + 1) for each in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return fspath(value) if isinstance(value, PathLike) else value
