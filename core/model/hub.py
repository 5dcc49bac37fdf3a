"""Opening a model of the Hugging Face Hub by name."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from types import ModuleType

import onnx_ir as ir

from ..errors import ModelError, root_cause, suggestion
from ..text import listing
from .load import load_bytes, load_uploads
from .tensors import missing_files

HUB = "hub:"


def load_from_hub(name: str) -> tuple[str, ir.Model]:
    """A file name for the model, and the model. `name` is OWNER/REPO or OWNER/REPO/PATH.onnx."""
    owner, repository, wanted = [*name.strip().removeprefix(HUB).split("/", 2), "", ""][:3]
    if not (owner and repository) or ":" in owner:
        raise ModelError(f"A hub name reads OWNER/REPO or OWNER/REPO/FILE.onnx, not '{name}'.")
    repo = f"{owner}/{repository}"
    with _asking_for(repo) as hub:
        paths = hub.list_repo_files(repo)
    path = _choose(repo, paths, wanted)
    filename, data = f"{repository}-{path.name}", _download(repo, path)
    model = load_bytes(data, filename)
    beside = [path.parent / location for location in missing_files(model)]
    if weights := {file.name: _download(repo, file) for file in beside if str(file) in paths}:
        return load_uploads({filename: data, **weights})
    return filename, model


@contextmanager
def _asking_for(repo: str) -> Iterator[ModuleType]:
    """Gives the hub's client, and words whatever goes wrong with it."""
    try:
        import huggingface_hub
        from huggingface_hub.errors import RepositoryNotFoundError
    except ImportError as error:
        raise ModelError(
            "Opening a model by hub name needs an extra: pip install 'passlens[hub]'"
        ) from error
    try:
        yield huggingface_hub
    except RepositoryNotFoundError as error:
        raise ModelError(
            f"The hub has no model '{repo}' that you may read. "
            "A private or gated one needs `hf auth login`."
        ) from error
    except Exception as error:  # the client lets its HTTP library's own errors through
        raise ModelError(f"Cannot fetch '{repo}' from the hub: {root_cause(error)}") from error


def _download(repo: str, path: PurePosixPath) -> bytes:
    # The hub's own cache would keep a copy for ever, behind a link.
    with _asking_for(repo) as hub, tempfile.TemporaryDirectory(prefix="passlens-") as folder:
        return Path(hub.hf_hub_download(repo, str(path), local_dir=folder)).read_bytes()


def _choose(repo: str, paths: list[str], wanted: str) -> PurePosixPath:
    models = [path for path in paths if path.lower().endswith(".onnx")]
    if not models:
        raise ModelError(f"'{repo}' holds no .onnx file. Export the model to ONNX first.")
    if wanted:
        found = [path for path in models if path == wanted]
    else:
        found = [p for p in models if len(models) == 1 or PurePosixPath(p).name == "model.onnx"]
    if len(found) != 1:
        lacking = f"'{repo}' has no '{wanted}'.{suggestion(wanted, models)} " if wanted else ""
        raise ModelError(f"{lacking}Name one as {repo}/FILE. There are {listing(models, 8)}.")
    return PurePosixPath(found[0])
