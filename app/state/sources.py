"""From the references in the choices to the models and the data that they stand for."""

import hashlib
import weakref
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import onnx_ir as ir

from passlens.core.inputs import Samples, complete_inputs, read_in_turn
from passlens.core.inputs.files import reading_rank
from passlens.core.inputs.items import data_paths
from passlens.core.inputs.own import are_samples, inputs_in_files, one_set
from passlens.core.inputs.preparation import AS_FOUND, Preparation
from passlens.core.model import all_nodes, load_text, load_uploads
from passlens.core.model.companions import locate_companion
from passlens.core.model.hub import HUB, load_from_hub
from passlens.core.model.load import load_file
from passlens.core.model.origin import PREPROCESSOR, TOKENIZER
from passlens.core.rewrite import PassData, Stage
from passlens.core.rewrite.registry import NO_DATA
from passlens.core.rewrite.stages import NODE_BYTES
from passlens.core.support.errors import InputError, PasslensError
from passlens.core.support.files import DataFile
from passlens.core.workspace.examples import DEFAULT_EXAMPLE
from passlens.core.workspace.workspace import Workspace

from . import launch
from .choices import TYPED, Choices, sizes_in
from .references import FILE, PATH, digest_of, is_own, name_of, to_file
from .turns import Turns, pooled_cache
from .uploads import Upload, server_uploads

T = TypeVar("T")
Expand = Callable[[str], list[Path]]  # the files that a path stands for

_EVERYONE = ""  # in place of a browser, for what is made of no visitor's own files
# What an open model takes even with empty caches, since its page holds on to a whole pipeline.
_COPIES = 2  # of the weights: as read, and as a pass has rewritten them
_STAGES = 10
# What any tab has open. A reloaded page finds its model here while its old session lingers.
_open: weakref.WeakValueDictionary[Hashable, Any] = weakref.WeakValueDictionary()


class File(NamedTuple):
    name: str
    path: Path
    version: Hashable  # changes with the contents
    upload: Upload | None = None  # which lasts while this refers to it

    def read(self) -> bytes:
        try:
            return self.path.read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read {self.name}: {error.strerror}.") from error

    def as_data(self) -> DataFile:
        return DataFile(self.name, self.read)


class Sources:
    """One tab's. It holds the last thing that was opened in each role, and no more."""

    def __init__(self, browser: str = _EVERYONE, is_shared: bool = False) -> None:
        self.browser, self.is_shared = browser, is_shared
        self.turns = Turns(browser, is_shared)
        self.has_garbage = False  # something was replaced, and cleanup.py has yet to free it
        self._held: dict[str, tuple[object, Sequence[File]]] = {}
        # A file that changes on disk stays as it was first seen, until it is named again.
        self.seen: dict[tuple[Expand, str], list[File]] = {}
        if is_shared and launch.settings.sources:
            self.seen = dict(launch.settings.sources.seen)

    def keep(self, name: str, contents: bytes) -> str:
        """The reference to a new upload."""
        return to_file(name, server_uploads().keep(self.browser, contents).digest)

    def look_again(self, reference: str) -> None:
        self.seen = {key: files for key, files in self.seen.items() if key[1] != reference}

    def lacks(self, reference: str) -> bool:
        library = launch.settings.library.workspaces
        return not (reference in ("", TYPED) or reference in library or self._reachable(reference))

    def _reachable(self, reference: str) -> Upload | str | None:
        """The upload, or else the path or the hub name that this visitor may read for it."""
        if reference.startswith(FILE):
            upload = server_uploads().find(self.browser, digest_of(reference))
            return upload or launch.settings.local(reference)
        return reference if is_own(reference) and not self.is_shared else None

    def files(
        self, references: Sequence[str], expand: Expand = lambda path: [Path(path)]
    ) -> list[File]:
        files = []
        for reference in references:
            if isinstance(found := self._reachable(reference), Upload):
                files.append(File(name_of(reference), found.path, found.digest, found))
            elif found is None or not found.startswith(PATH):
                raise PasslensError(f"{name_of(reference)} is not on this server.")
            else:
                if (expand, found) not in self.seen:
                    self.seen[expand, found] = [*map(_file_at, expand(found.removeprefix(PATH)))]
                files += self.seen[expand, found]
        return files

    def input_files(self, model: ir.Model, reference: str) -> list[File]:
        files = self.files([reference], data_paths)
        return sorted(files, key=lambda file: reading_rank(model, file.name))

    def batch_files(self, references: Sequence[str]) -> list[File]:
        """A file that came twice, as by upload and by path, counts once."""
        files = self.files(references, data_paths)
        names = Counter(file.name for file in files)
        distinct: dict[Hashable, File] = {}
        for file in files:
            digest = hashlib.sha256(file.read()).digest() if names[file.name] > 1 else None
            distinct.setdefault((file.name, digest), file)
        return list(distinct.values())

    def companion(self, choices: Choices, filename: str) -> File | None:
        """The chosen tokenizer or preprocessor, or else one that was uploaded with the model."""
        chosen = choices.tokenizer if filename == TOKENIZER else choices.preprocessor
        for reference in chosen or [each for each in choices.weights if name_of(each) == filename]:
            place = self._reachable(reference)
            if isinstance(place, str):
                return _file_at(locate_companion(place.removeprefix(PATH), filename))
            return self.files([reference])[0]
        return None

    def preparation(self, choices: Choices) -> Preparation:
        files = [self.companion(choices, filename) for filename in (TOKENIZER, PREPROCESSOR)]
        tokenizer, preprocessor = (file and file.as_data() for file in files)
        return Preparation(tokenizer, preprocessor, sizes_in(choices.image))

    def model(
        self, role: str, reference: str, weights: Sequence[str] = (), loaded: ir.Model | None = None
    ) -> Workspace:
        """`loaded` is that very model, if the caller has opened it already."""
        if workspace := launch.settings.library.workspaces.get(reference or DEFAULT_EXAMPLE):
            self.release(role)
            return workspace
        source = self._reachable(reference)
        hub_name = source if isinstance(source, str) and source.startswith(HUB) else ""
        files = [] if hub_name else self.files([reference, *weights])

        def load() -> Workspace:
            model = loaded or (load_from_hub(hub_name)[1] if hub_name else self._load(*files))
            return Workspace(Stage(model), pooled_cache())

        return self._hold(role, ("model", hub_name), files, load, _graph_bytes)

    def _load(self, model: File, *weights: File) -> ir.Model:
        """`weights` are uploads, or a folder."""
        if uploads := [file for file in (model, *weights) if file.upload]:
            named = [(file.name, file.read()) for file in dict.fromkeys([model, *uploads])]
            return load_uploads(named, model.name)[1]
        return load_file(model.path, weights[-1].path if weights else None, shared=self.is_shared)

    def workspace(self, choices: Choices, private: bool = False) -> Workspace:
        """What derives from a visitor's own files stays out of the caches that all share."""
        if choices.model == TYPED:
            opened = self._hold("model", (TYPED, choices.text), [], lambda: _typed(choices.text))
        else:
            opened = self.model("model", choices.model, choices.weights)
        launched = launch.settings.local
        data = choices.inputs + choices.calibration + choices.tokenizer + choices.preprocessor
        private |= not all(map(launched, data))
        is_common = not is_own(choices.model) or (self.is_shared and launched(choices.model))
        if not (private and is_common):
            return opened
        key = self.browser, opened.original.key
        return self._hold("private", key, [], lambda: Workspace(opened.original, pooled_cache()))

    def data(self, choices: Choices) -> PassData:
        if not (choices.inputs or choices.calibration):
            self.release("data")
            return NO_DATA
        original = self.workspace(choices).original
        inputs = [f for each in choices.inputs for f in self.input_files(original.model, each)]
        batches = self.batch_files(choices.calibration)
        companions = [
            *filter(None, (self.companion(choices, n) for n in (TOKENIZER, PREPROCESSOR)))
        ]
        versions = [[(f.name, f.version) for f in files] for files in (inputs, batches, companions)]
        key = hashlib.sha256(repr((original.key, versions, choices.image)).encode()).hexdigest()

        def read() -> PassData:
            model, preparation = original.model, self.preparation(choices)
            own = _own_inputs(model, inputs, preparation) if inputs else None
            calibration = Samples.of_files(model, [f.as_data() for f in batches], preparation)
            first = own[0].inputs if own else None
            return PassData(first, calibration.prepared(), key, all_inputs=own)

        return self._hold("data", key, [*inputs, *batches, *companions], read)

    def _hold(
        self,
        role: str,
        key: Hashable,
        files: Sequence[File],
        make: Callable[[], T],
        more_bytes: Callable[[T], int] = lambda made: 0,
    ) -> T:
        """`more_bytes` is the memory that it takes beyond what its files' sizes tell."""
        uploaded = _COPIES * sum(file.upload.size for file in files if file.upload)
        owner = self.browser if uploaded else _EVERYONE
        key = owner, key, tuple((file.name, file.version) for file in files)
        in_turn = partial(self.turns.open, make, uploaded, more_bytes) if uploaded else make
        value: T = _open.get(key) or _open.setdefault(key, in_turn())
        if self._held.get(role, (None,))[0] is not value:
            self.release(role)
            self._held[role] = value, files
        return value

    def release_all(self) -> None:
        for role in list(self._held):
            self.release(role)

    def release(self, role: str) -> None:
        value, _ = self._held.pop(role, (None, ()))
        # A typed model lives on in the shared cache, so a collection would free nothing.
        is_common = isinstance(value, Workspace) and value.cache is launch.settings.library.cache
        self.has_garbage |= value is not None and not is_common


def given_by(
    model: ir.Model, files: Sequence[File], preparation: Preparation = AS_FOUND
) -> dict[str, tuple[int, Any]]:
    return read_in_turn(model, [(file.name, file.read()) for file in files], preparation)


def _own_inputs(model: ir.Model, files: Sequence[File], preparation: Preparation) -> Samples:
    if are_samples(model, [file.name for file in files]):
        return inputs_in_files(model, [file.as_data() for file in files], preparation)
    given = {name: value for name, (_, value) in given_by(model, files, preparation).items()}
    return one_set(model, complete_inputs(model, given))


def _typed(text: str) -> Workspace:
    """Its whole text is in the link, so it is no more private than an example."""
    cache = launch.settings.library.cache
    stage = cache.get((TYPED, text), lambda: Stage(load_text(text)), lambda _: 64 * len(text))
    return Workspace(stage, cache)


def _graph_bytes(opened: Workspace) -> int:
    return _STAGES * NODE_BYTES * sum(1 for _ in all_nodes(opened.original.model))


def _file_at(path: Path) -> File:
    with suppress(OSError, ValueError):  # whatever reads it words the error
        status = path.stat()
        return File(path.name, path, (str(path), status.st_size, status.st_mtime_ns))
    return File(path.name, path, str(path))
