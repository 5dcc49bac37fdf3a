"""Opening a model."""

import io
import logging
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import BinaryIO

import numpy as np
import onnx
import onnx_ir as ir

from ..support.errors import LimitError, ModelError, PasslensError, root_cause
from ..support.files import PathLike
from ..support.limits import current_limits
from ..support.text import listing
from .extras import attach_extras, read_extras
from .formats import JSON_SUFFIXES, TEXT_SUFFIXES, TEXTPROTO_SUFFIXES, read_proto
from .graphs import MADE_UP_NAMES, all_graphs
from .maps import hide_maps, recognise_maps
from .notices import add_notice, load_notices
from .origin import PREPROCESSOR, TOKENIZER, set_origin
from .size import check_size
from .stored import HELD_FROM_BYTES, HeldFile, RawData
from .survey import Survey
from .text_form import check_operators, parse_text_form, with_line
from .undecodable import ESCAPED_TEXT, deserialize, escape_text
from .validate import UnsortedError, check_structure, is_plainly_sound, sort_nodes
from .weight_files import WeightFiles, among_uploads, in_folder, no_files, stores_of
from .weights import attach_weights, densify

MODEL_SUFFIXES = (".onnx", *TEXT_SUFFIXES, *JSON_SUFFIXES, *TEXTPROTO_SUFFIXES)

# onnx-ir only warns of the faults for which `check_structure` raises a proper error.
logging.getLogger("onnx_ir.serde").setLevel(logging.ERROR)


def load_model(
    path: PathLike, weights_dir: PathLike | None = None, *, mapped: bool = False
) -> ir.Model:
    """Open a model in ONNX's binary, text or JSON form.

    External weights are in the model's own folder, or in `weights_dir`. A model whose
    weights file is absent still opens. Anything else wrong with the file raises `PasslensError`.
    What had to be assumed in order to open it comes as a `UserWarning`.

    Each external weight is read when it is first needed, and with `mapped` so is each inline one.
    That raises `PasslensError` if the file has been rewritten in the meantime.
    """
    model = load_file(path, weights_dir, at_once=not mapped)
    for sentence in load_notices(model):
        warnings.warn(f"{path}: {sentence}", stacklevel=2)
    return model


def load_file(
    path: PathLike,
    weights_dir: PathLike | None = None,
    *,
    at_once: bool = False,
    shared: bool = False,
) -> ir.Model:
    """Large inline weights stay in the file until they are needed, unless read `at_once`.

    Strangers can download a `shared` model, so no link leads its weights out of its folder.
    """
    file = Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises for an unknown ~user)
    if "\0" in str(file):
        raise ModelError("A path cannot hold a NUL character.")
    if weights_dir is not None and not Path(weights_dir).is_dir():
        raise ModelError(f"The weights folder {weights_dir} does not exist.")
    try:
        if file.exists() and not file.is_file():
            raise ModelError(f"Cannot open {file}: it is a folder or a device, not a model file.")
        with file.open("rb") as stream:
            folder = Path(weights_dir or file.parent)
            files = in_folder(folder, [] if shared else stores_of(file, folder))
            locations: list[PurePosixPath] = []

            def noting(location: PurePosixPath) -> RawData | None:
                locations.append(location)
                return files(location)

            held = HeldFile(file, stream)
            stays = not at_once and held.whole().nbytes >= HELD_FROM_BYTES
            model = load_stream(stream, file.name, noting, held if stays else None)
            held.require_unchanged()
        # Opened without `weights_dir`, the model would read those in its own folder.
        set_origin(model, file, (at / each for at in {folder, file.parent} for each in locations))
        return model
    except OSError as error:
        raise ModelError(f"Cannot open {error.filename or file}: {error.strerror}.") from error


def load_bytes(data: bytes, filename: str = "model.onnx") -> ir.Model:
    """Open a file's contents. The name's suffix tells its form."""
    return load_stream(io.BytesIO(data), filename, no_files)


def load_uploads(uploads: Iterable[tuple[str, bytes]], name: str = "") -> tuple[str, ir.Model]:
    """Open the model among some named files, or the one called `name`. The others are weights."""
    files: dict[str, bytes] = {}
    for each, data in uploads:
        if files.setdefault(each, data) != data:
            raise ModelError(
                f"Two different files are named '{each}', and an upload does not say which folder "
                "each came from. Upload only one of them, or open the model by its path."
            )
    name = name or model_among(list(files))
    return name, load_stream(io.BytesIO(files[name]), name, among_uploads(files))


def model_among(files: Sequence[str]) -> str:
    """The name of the one file that is a model."""
    files = [name for name in files if name not in (TOKENIZER, PREPROCESSOR)] or files
    names = [name for name in files if len(files) == 1 or name.lower().endswith(MODEL_SUFFIXES)]
    if len(names) != 1:
        raise ModelError(
            f"Of {listing(files)}, {len(names) or 'none'} are models. "
            "Choose one model, together with its weights files if it has any."
        )
    return names[0]


def load_text(text: str) -> ir.Model:
    """Open a small model that someone has typed in ONNX's text form. Errors name their line."""
    if len(text) > (most := current_limits().max_typed_characters):
        raise LimitError(
            f"The text has {len(text):,} characters, and a typed model may have {most:,} "
            "(PASSLENS_MAX_TYPED_CHARACTERS). Save it as a .onnxtxt file, and open that."
        )
    if not text.strip():
        raise ModelError("The text is empty.")
    proto = parse_text_form(text)
    check_operators(proto, text)
    try:
        check_size(proto)
        return _build(proto, {}, no_files)
    except ModelError as error:
        raise ModelError(with_line(str(error), text)) from error


def from_proto(proto: onnx.ModelProto) -> ir.Model:
    """Open a model that is already in memory, leaving the proto as it is."""
    check_size(proto)
    copy = onnx.ModelProto()
    copy.CopyFrom(proto)
    return _build(copy, {}, no_files)


def load_stream(
    stream: BinaryIO, filename: str, files: WeightFiles, held: HeldFile | None = None
) -> ir.Model:
    """`held` is the stream's file, if the large weights are to stay in it."""

    def read(place: slice) -> RawData:
        if held:
            return held.whole()[place]
        raw = np.empty(place.stop - place.start, np.uint8)  # which is aligned, as BLAS needs
        stream.seek(place.start)
        stream.readinto(raw)  # type: ignore[attr-defined]
        return raw

    try:
        proto, places = read_proto(stream, filename)
        check_size(proto)
        return _build(proto, {name: read(place) for name, place in places.items()}, files)
    except PasslensError as error:
        raise type(error)(f"Cannot open {filename}. {error}") from error


def _build(proto: onnx.ModelProto, large: Mapping[str, RawData], files: WeightFiles) -> ir.Model:
    if not proto.HasField("graph"):
        raise ModelError("The file is not an ONNX model: it holds no graph.")
    try:
        escaped = escape_text(proto)
        # The large weights were read under their names as the file has them.
        spelling: dict[str | bytes, str] = {raw: text for text, raw in escaped.items()}
        large = {spelling.get(name, name): data for name, data in large.items()}
        survey = Survey([proto.graph], proto.functions)
        extras = read_extras(proto, survey, files)
        _mend(survey)
        assumed = _mend_opsets(proto, survey)
        made_up = _assign_ids(survey.nodes)
        has_maps = hide_maps(proto, survey)
        model = deserialize(proto, survey)
        if has_maps:
            recognise_maps(model)
        attach_weights(model, large, files)
    except (ir.serde.SerdeError, ValueError, TypeError, IndexError, KeyError) as error:
        raise ModelError(f"The model is malformed: {root_cause(error)}") from error
    attach_extras(model, extras)
    model.graph.meta[MADE_UP_NAMES] = made_up
    model.graph.meta[ESCAPED_TEXT] = escaped
    if assumed:
        add_notice(
            model,
            f"The model imports no opset for the domain {listing(assumed)}. "
            "Version 1 is assumed, and a saved copy imports it.",
        )
    is_flat = len(survey.graphs) == 1 and not model.functions
    try:
        if not (is_flat and is_plainly_sound(model.graph, list(model.graph))):
            check_structure(model)
    except UnsortedError:
        sort_nodes(model)
        check_structure(model)
    if model.ir_version < 4:
        _unlist_weights(model)
    return model


def _mend_opsets(proto: onnx.ModelProto, survey: Survey) -> list[str]:
    """Returns the domains imported here."""
    owners: list[onnx.ModelProto | onnx.FunctionProto] = [proto, *proto.functions]
    for owner in owners:
        for opset in owner.opset_import:
            if opset.domain == "ai.onnx":
                opset.domain = ""
            if not 0 <= opset.version < 2**31 or not (opset.domain or opset.version):
                raise ValueError(f"it imports an opset of version {opset.version}")
    ends = [*survey.starts, len(survey.nodes)]
    assumed = _import_plugins(proto, survey.nodes[: ends[0]], {})
    versions = {opset.domain: opset.version for opset in proto.opset_import}
    for function, start, end in zip(proto.functions, ends, ends[1:], strict=False):
        assumed |= _import_plugins(function, survey.nodes[start:end], versions) - versions.keys()
    return sorted(assumed)


def _import_plugins(
    owner: onnx.ModelProto | onnx.FunctionProto, nodes: list[onnx.NodeProto], known: dict[str, int]
) -> set[str]:
    """TensorRT needs no import for a plug-in. In ONNX's own domains a version cannot be guessed."""
    lacking = {node.domain for node in nodes} - {opset.domain for opset in owner.opset_import}
    plugins = {domain for domain in lacking if domain and not domain.startswith("ai.onnx")}
    for domain in sorted(plugins):
        owner.opset_import.add(domain=domain, version=known.get(domain, 1))
    return plugins


def _mend(survey: Survey) -> None:
    """What onnx-ir would drop or misread."""
    for graph in survey.graphs:
        graph.initializer.extend(map(densify, graph.sparse_initializer))
        # onnx-ir keeps one declaration for a tensor, and an input's own must be that one.
        inputs = {value.name: value for value in graph.input if value.HasField("type")}
        for other in (*graph.output, *graph.value_info):
            if other.name in inputs:
                other.type.CopyFrom(inputs[other.name].type)
    for node, attribute in survey.attributes:
        if attribute.name == "sparse_value" and node.op_type == "Constant":
            dense = densify(attribute.sparse_tensor)
            attribute.CopyFrom(onnx.helper.make_attribute("value", dense))


def _assign_ids(nodes: list[onnx.NodeProto]) -> frozenset[str]:
    """Name each unnamed node, and each whose name is taken. Returns the unnamed ones' ids."""
    names = [node.name for node in nodes]
    reserved, seen, made_up = set(names), {""}, []
    for position, given in enumerate(names):
        name = given
        if name in seen:
            name = f"{given or nodes[position].op_type}_{position}"
            while name in reserved:
                name += "_"
            reserved.add(name)
            nodes[position].name = name
            made_up += [] if given else [name]
        seen.add(name)
    return frozenset(made_up)


def _unlist_weights(model: ir.Model) -> None:
    """Below IR version 4 every weight is listed as an input, yet is a constant."""
    for graph in all_graphs(model):
        for value in [value for value in graph.inputs if value.const_value is not None]:
            graph.inputs.remove(value)
            assert value.const_value is not None
            value.type = ir.TensorType(value.const_value.dtype)
            value.shape = ir.Shape(value.const_value.shape.numpy())
