"""The command that writes the same model as the page's download."""

import io
import shlex
from collections.abc import Callable
from pathlib import Path

import streamlit as st

from passlens.components.messages import plain
from passlens.core.inputs import read_inputs
from passlens.core.inputs.own import are_samples
from passlens.core.model.hub import HUB
from passlens.core.model.origin import PREPROCESSOR, TOKENIZER, origin_of
from passlens.core.support.errors import PasslensError
from passlens.core.support.text import listing
from passlens.core.workspace.examples import examples
from passlens.core.workspace.outputs import save_npz

from ..state import launch
from ..state.choices import TYPED
from ..state.page import Page
from ..state.references import FILE, PATH, is_own
from ..state.sources import File

_INPUTS = "all-inputs.npz"


class Command:
    def __init__(self, page: Page) -> None:
        self._page, self._sources = page, page.visitor.sources
        self.beside: list[str] = []  # the files that must be in the folder where it runs
        self.downloads: dict[str, Callable[[], bytes]] = {}  # those of them that only the page has
        choices, bounds = page.choices, page.bounds
        model = self._model()
        output = (
            "optimized.onnx" if Path(model).name != "optimized.onnx" else "optimized-again.onnx"
        )
        words = ["passlens", "optimize", model, "-o", output, "--passes", str(page.run.pipeline)]
        has_files = choices.model.startswith((FILE, PATH))
        for weights in self._sources.files(choices.weights if has_files else ()):
            place = self._place(weights)
            words += [] if weights.upload or "--weights-dir" in words else ["--weights-dir", place]
        if choices.model.startswith(PATH) and self.beside:  # its weights were uploaded
            words += ["--weights-dir", "."]
        words += ["--max-batch", str(bounds.max_batch), "--max-seq", str(bounds.max_seq)]
        words += [word for name, size in bounds.named for word in ("--bound", f"{name}={size}")]
        words += ["--hint", bounds.hints] if bounds.hints else []
        words += ["--inputs", *self._inputs()] if choices.inputs else []
        if choices.calibration:
            words += [
                "--calibration",
                *map(self._place, self._sources.batch_files(choices.calibration)),
            ]
        words += self._preparation() if choices.inputs or choices.calibration else []
        self.text = shlex.join(words)

    def _model(self) -> str:
        choices, sources = self._page.choices, self._sources
        if choices.model == TYPED:
            return self._offer(TYPED, choices.text.encode)
        if choices.model in examples():
            return f"example:{choices.model}"
        if (source := launch.settings.local(choices.model) or choices.model).startswith(HUB):
            return source
        if is_own(choices.model):
            return self._place(sources.files([choices.model])[0])
        path = origin_of(self._page.run.original.model).model  # of the library
        assert path is not None
        return self._place(File(path.name, path, None))

    def _inputs(self) -> list[str]:
        """`--inputs` generates none, so its files must hold them all."""
        model, inputs = self._page.run.original.model, self._page.run.data.inputs
        files = [
            f for each in self._page.choices.inputs for f in self._sources.input_files(model, each)
        ]
        if are_samples(model, [file.name for file in files]):
            return [self._place(file) for file in files]
        if len(files) == 1 and self._is_whole(files[0]):
            return [self._place(files[0])]

        def as_npz() -> bytes:
            save_npz(dict(inputs or {}), stream := io.BytesIO())
            return stream.getvalue()

        return [self._offer(_INPUTS, as_npz)]

    def _preparation(self) -> list[str]:
        choices, words = self._page.choices, []
        for flag, filename in (("--tokenizer", TOKENIZER), ("--preprocessor", PREPROCESSOR)):
            if file := self._sources.companion(choices, filename):
                words += [flag, file.name if file.name in self.beside else self._place(file)]
        return words + [f"--image-{setting}" for setting in choices.image]

    def _is_whole(self, file: File) -> bool:
        page = self._page
        model, key = page.run.original.model, ("whole inputs", page.run.data.key)

        def reads() -> bool:
            try:
                read_inputs(model, [(file.name, file.read())])
            except PasslensError:
                return False
            return True

        return page.workspace.cache.get(key, reads, lambda _: 64)

    def _place(self, file: File) -> str:
        """A browser tells no upload's folder, and a stranger is not told this machine's."""
        if not (file.upload or self._sources.is_shared):
            return str(file.path)
        self.beside.append(file.name)
        return f"./{file.name}" if file.name.startswith("-") or ":" in file.name else file.name

    def _offer(self, name: str, make: Callable[[], bytes]) -> str:
        self.beside.append(name)
        self.downloads[name] = make
        return name


def show(page: Page, width: int) -> None:
    command = Command(page)
    st.code(command.text, "bash", wrap_lines=True, width=width)
    if command.beside:
        st.caption(plain(f"Run it in a folder that holds {listing(command.beside)}."), width=width)
    for name, make in command.downloads.items():
        st.download_button(name, make, name, icon=":material/download:", on_click="ignore")
