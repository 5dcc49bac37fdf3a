"""Reading the tables of supported operators that onnxruntime's package ships."""

import functools
import importlib.resources
import re

import onnx_ir as ir

from ..support.errors import PipelineError

_FOLDER = "tools/mobile_helpers"
# One row has a dot where the others have a colon.
_ROW = re.compile(r"^\|(?P<domain>[\w.]+)[:.](?P<op_type>\w+)\|(?P<note>.*)\|\s*$", re.MULTILINE)


class OperatorTable:
    def __init__(self, markdown: str) -> None:
        self._caveats = {
            _key(row["domain"], row["op_type"]): _sentences(row["note"])
            for row in _ROW.finditer(markdown)
        }

    def __len__(self) -> int:
        return len(self._caveats)

    def caveats(self, node: ir.Node) -> list[str] | None:
        """The sentences of its operator's note. None if the operator is not listed."""
        return self._caveats.get(_key(node.domain, node.op_type))


@functools.cache
def shipped_table(filename: str) -> OperatorTable:
    file = importlib.resources.files("onnxruntime").joinpath(f"{_FOLDER}/{filename}")
    table = OperatorTable(file.read_text("utf-8") if file.is_file() else "")
    if not table:
        raise PipelineError(f"The installed onnxruntime has no table in {_FOLDER}/{filename}.")
    return table


def _key(domain: str, op_type: str) -> tuple[str, str]:
    """Without case, since one table spells ArgMax otherwise."""
    return domain or "ai.onnx", op_type.lower()


def _sentences(note: str) -> list[str]:
    plain = re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", note).replace("`", "")
    parts = re.split(r"<br/?>|(?<=\.) (?=[A-Z0-9])", plain)
    return [sentence for part in parts if (sentence := part.strip().removesuffix("."))]
