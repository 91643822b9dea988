"""From a file to YAML nodes of bounded size. Scalars stay text, so `off` and `010` mean what they say."""

import re

import yaml

from jobd.core.errors import ConfigError
from jobd.core.text import clip, one_line

MAX_BYTES = 2**20
_MAX_DEPTH = 40
_MAX_VALUES = 50_000
_CHARACTERS_PER_VALUE = 100
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

# What to do about a line on which YAML gave up.
_REMEDIES = (
    (rb"^ *\t", "indent with spaces, not tabs"),
    (rb"^\s*```", "remove the Markdown fence"),
    (rb"""^(?:[^"'#]|"[^"]*"|'[^']*')*?\$\{""", 'inside {...} or [...], quote a variable: "${NAME}"'),
    (rb"^\s*\*\s*:", 'quote the pattern: "*"'),
    (rb"""\bcron:\s*[*@]""", 'quote the expression: "*/5 * * * *"'),
    (rb"^\s*\w+:[^\s]", "put a space after the colon"),
)


def compose(path: str, shown_as: str) -> yaml.Node | None:
    """The file's root node, or None if it is empty."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(one_line(f"{shown_as}: cannot be read: {error.strerror}")) from None
    if len(data) > MAX_BYTES:
        raise ConfigError(one_line(f"{shown_as}: expected a file of at most 1 MB, found a larger one"))
    try:
        _check_size(data, shown_as)
        root: yaml.Node | None = yaml.compose(data, _LOADER)
        return root
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        problem = f"expected UTF-8 text ({error.reason}); save the file as UTF-8"
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = _explain(error, data.splitlines()[:line])
    raise ConfigError(one_line(f"{shown_as}:{line}: {clip(problem, 400)}"))


def _explain(error: yaml.MarkedYAMLError, lines: list[bytes]) -> str:
    """`lines` end with the one on which YAML gave up."""
    problem = f"not valid YAML: {error.problem}"
    if error.context and error.context_mark:
        problem += f" ({error.context}, line {error.context_mark.line + 1})"
    for pattern, remedy in _REMEDIES:
        if any(re.search(pattern, line[:1000]) for line in lines[-1:]):
            return f"{problem}; {remedy}"
    if any("\N{NO-BREAK SPACE}".encode() in line for line in lines[-2:]):
        return f"{problem}; replace the non-breaking space on this line or the one before"
    return problem


def _check_size(data: bytes, shown_as: str) -> None:
    """Measure the file as if its aliases were written out, before anything walks it or recurses into it."""
    values = 0
    anchors: dict[str | None, tuple[int, int]] = {}  # the values and the levels that each stands for
    unclosed: list[tuple[str | None, int]] = []  # each open collection's anchor, and the values before it
    deepest = [0]  # the lowest level reached in each of them
    for event in yaml.parse(data, _LOADER):
        size = levels = 0
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, values))
            deepest.append(0)
            anchors[event.anchor] = (0, _MAX_DEPTH + 1)  # an alias inside its own anchor never ends
            size = 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unclosed.pop()
            levels = deepest.pop() - len(unclosed)
            anchors[anchor] = (values - before, levels)
        elif isinstance(event, yaml.ScalarEvent):
            size = 1 + len(event.value) // _CHARACTERS_PER_VALUE + event.value.count(",")
            anchors[event.anchor] = (size, 0)
        elif isinstance(event, yaml.AliasEvent):
            size, levels = anchors.get(event.anchor, (0, 0))
        values += size
        deepest[-1] = max(deepest[-1], len(unclosed) + levels)
        if values > _MAX_VALUES or deepest[-1] > _MAX_DEPTH:
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise ConfigError(
                f"{one_line(shown_as)}:{line}: expected at most {_MAX_VALUES} values in {_MAX_DEPTH} levels, "
                "counting what aliases stand for, found more"
            )
