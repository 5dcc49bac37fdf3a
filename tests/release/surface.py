"""What a user can see of Passlens, read by public means alone, so that any release can answer."""

import contextlib
import importlib
import importlib.metadata
import inspect
import io
import json
import re
from pathlib import Path
from unittest import mock

SAMPLES = Path(__file__).parent / "samples"
RECORD = json.loads((SAMPLES / "record.json").read_text(encoding="utf-8"))

# Each is a module, and the names in it beyond those of its `__all__`.
MODULES = {
    "passlens.core": [],
    "passlens.core.passes": [],
    "passlens.core.passes.families.recommender_operators": ["definition"],
    "passlens.core.runtime.backend": [
        *("PasslensBackend", "PasslensRep", "is_compatible", "prepare"),
        *("run_model", "run_node", "supports_device"),
    ],
}
COMMANDS = ("open", "optimize", "shapes", "run", "query", "diff", "render", "passes")


def passlens(*words):
    """Run the installed command in this process. Gives its exit code and what it printed."""
    (script,) = importlib.metadata.entry_points(group="console_scripts", name="passlens")
    printed = io.StringIO()
    with (
        mock.patch("sys.argv", ["passlens", *map(str, words)]),
        mock.patch("gc.freeze"),
        mock.patch("gc.set_threshold"),
        contextlib.redirect_stdout(printed),
    ):
        try:
            script.load()()
        except SystemExit as stop:
            return stop.code or 0, printed.getvalue()
    return 0, printed.getvalue()


def flags(command):
    rows = re.findall(r"^  (-.*?)(?:  |$)", passlens(command, "--help")[1], re.MULTILINE)
    return sorted(flag for row in rows for flag in re.findall(r"(?<![\w-])--?[a-z][\w-]*", row))


def passes():
    """Each pass's options, as NAME: TYPE = DEFAULT."""
    return {
        entry["name"]: [
            f"{option['name']}: {option['type']} = {json.dumps(option['default'])}"
            for option in entry["options"]
        ]
        for entry in json.loads(passlens("passes", "--json")[1])["passes"]
    }


def parameters(path):
    """Those of `MODULE:NAME`, as [name, kind, default]. Only a plain default is spelt out."""
    module, _, name = path.partition(":")
    found = getattr(importlib.import_module(module), name)
    if isinstance(found, type) and issubclass(found, Exception):
        return []
    return [
        [each.name, each.kind.name, _default(each.default)]
        for each in inspect.signature(found).parameters.values()
    ]


def _default(value):
    if value is inspect.Parameter.empty:
        return "required"
    is_plain = isinstance(value, bool | int | float | str | None) or value == ()
    return repr(value) if is_plain else "optional"


def key_paths(data, path=""):
    """Every key of some JSON, as `check.outputs[].name`. Keys that a model chooses become `*`."""
    if isinstance(data, list):
        return {found for item in data for found in key_paths(item, f"{path}[]")}
    if not isinstance(data, dict):
        return set()
    is_free = path.removesuffix("[]").endswith(("tensors", "operator_delta", "bindings", "sizes"))
    inner = [(f"{path}.{'*' if is_free else key}".lstrip("."), data[key]) for key in data]
    return {found for name, value in inner for found in {name, *key_paths(value, name)}}
