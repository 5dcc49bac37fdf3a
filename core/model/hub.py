"""Opening a model of the Hugging Face Hub by name."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import quote, unquote

import onnx_ir as ir

from ..support.errors import ModelError, PasslensError, install_command, root_cause, suggestion
from ..support.files import write_whole
from ..support.text import listing
from .load import load_stream
from .notices import add_notice
from .origin import set_hub_origin
from .stored import RawData
from .weight_files import read_weights_file

HUB = "hub:"
_NAME = re.compile(
    r"(?P<repo>[^/:@]+/[^/@]+)(@(?P<revision>refs/(pr|convert)/[^/]+|[^/]+))?"
    r"(/(?P<path>.*?)((?<=\.onnx)@(?P<last>.+))?)?",
    re.IGNORECASE,
)


class _Snapshot(NamedTuple):
    commit: str
    paths: list[str]


def load_from_hub(name: str) -> tuple[str, ir.Model]:
    """A file name for the model, and the model. `name` is OWNER/REPO[@REVISION][/PATH.onnx]."""
    parts = _NAME.fullmatch(name.strip().removeprefix(HUB))
    if parts is None or (parts["revision"] and parts["last"]):
        raise ModelError(f"A hub name reads OWNER/REPO[@REVISION][/FILE.onnx], not '{name}'.")
    repo, revision = parts["repo"], unquote(parts["revision"] or parts["last"] or "main")
    with _asking(repo, revision):
        return _load(repo, revision, parts["path"] or "")


def fetch_from_hub(repository: str, path: str) -> Path:
    """One file of OWNER/REPO[@REVISION]. A cached copy is used without asking the hub."""
    repo, _, revision = repository.partition("@")
    revision = revision or "main"
    with _asking(repo, revision):
        import huggingface_hub as hub
        from huggingface_hub import constants, errors

        if isinstance(cached := hub.try_to_load_from_cache(repo, path, revision=revision), str):
            return Path(cached)
        try:
            url = hub.hf_hub_url(repo, path, revision=revision)
            hub.get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT)
        except errors.EntryNotFoundError as error:
            raise ModelError(f"'{repo}' holds no {path}.") from error
        return Path(hub.hf_hub_download(repo, path, revision=revision))


@contextmanager
def _asking(repo: str, revision: str) -> Iterator[None]:
    """Words whatever goes wrong with the hub."""
    try:
        from huggingface_hub import errors
    except ImportError as error:
        raise ModelError(
            f"Opening a model by hub name needs an extra: {install_command('hub')}"
        ) from error
    try:
        yield
    except PasslensError:
        raise
    except errors.RevisionNotFoundError as error:
        raise ModelError(f"'{repo}' has no branch, tag or commit '{revision}'.") from error
    except errors.RepositoryNotFoundError as error:
        raise ModelError(
            f"The hub has no model '{repo}' that you may read. "
            "A private or gated one needs `hf auth login`."
        ) from error
    except Exception as error:  # the client lets its HTTP library's own errors through
        raise ModelError(f"Cannot fetch '{repo}' from the hub: {_cause(error)}.") from error


def _load(repo: str, revision: str, wanted: str) -> tuple[str, ir.Model]:
    import huggingface_hub as hub
    from huggingface_hub import constants, errors

    # The client caches files and not their list, without which a short name is unclear offline.
    record = Path(constants.HF_ASSETS_CACHE, "passlens", quote(f"{repo}@{revision}", safe=""))
    patience = constants.HF_HUB_ETAG_TIMEOUT
    failure = None
    try:
        info = hub.model_info(repo, revision=revision, timeout=patience)
        snapshot = _Snapshot(info.sha or revision, [file.rfilename for file in info.siblings or ()])
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError):
        raise
    except Exception as error:
        failure = error
        if record.is_file():
            snapshot = _Snapshot(*json.loads(record.read_bytes()))
        elif wanted.lower().endswith(".onnx"):  # another program may have cached it
            snapshot = _Snapshot(revision, [wanted])
        else:
            raise

    def fetch(path: PurePosixPath) -> Path | None:
        cached = hub.try_to_load_from_cache(repo, str(path), revision=snapshot.commit)
        if isinstance(cached, str):
            return Path(cached)
        if failure is not None or str(path) not in snapshot.paths:
            return None
        # Left to itself, the download would ask a silent hub again for minutes.
        url = hub.hf_hub_url(repo, str(path), revision=snapshot.commit)
        hub.get_hf_file_metadata(url, timeout=patience)
        return Path(hub.hf_hub_download(repo, str(path), revision=snapshot.commit))

    def weights(location: PurePosixPath) -> RawData | None:
        found = fetch(path.parent / location)
        return None if found is None else read_weights_file(found)

    path = _choose(repo, snapshot.paths, wanted)
    if (file := fetch(path)) is None:
        assert failure is not None
        raise failure
    filename = f"{repo.partition('/')[2]}-{path.name}"
    with file.open("rb") as stream:
        model = load_stream(stream, filename, weights)
    set_hub_origin(model, f"{repo}@{snapshot.commit}", path, snapshot.paths)
    if failure is not None:
        add_notice(model, f"This is the cached copy of '{repo}': {_cause(failure)}.")
        return filename, model
    with suppress(OSError, PasslensError):  # a cache may be read-only
        record.parent.mkdir(parents=True, exist_ok=True)
        with write_whole(record) as writer:
            writer.write(json.dumps(snapshot).encode())
    return filename, model


def _cause(error: Exception) -> str:
    # By name, since the client's HTTP library differs from release to release.
    if "Timeout" in type(error).__name__:
        return (
            "the hub did not answer in time "
            "(HF_HUB_ETAG_TIMEOUT and HF_HUB_DOWNLOAD_TIMEOUT give the seconds to wait)"
        )
    if "Offline" in type(error).__name__:
        return "HF_HUB_OFFLINE is set"
    return root_cause(error).rstrip(".")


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
