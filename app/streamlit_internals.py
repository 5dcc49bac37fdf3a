"""All that the app uses of Streamlit beyond its public API. Check it after each upgrade.

streamlit_internals.css does the same for the page's markup.
"""

import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from streamlit import config, context, runtime
from streamlit.components.v2 import manifest_scanner
from streamlit.runtime.scriptrunner import get_script_run_ctx
from streamlit.web import bootstrap, cli
from streamlit.web.server import Server
from streamlit.web.server.starlette.starlette_app_utils import decode_xsrf_token_string
from streamlit.web.server.starlette.starlette_server_config import XSRF_COOKIE_NAME


def run_server(
    script: Path, flags: Sequence[str], defaults: Mapping[str, object], on_start: Callable[[], None]
) -> None:
    """`streamlit run`, in this process.

    Streamlit would let the settings beside the script beat the user's own files. Here they and
    `defaults` replace only Streamlit's defaults.
    """
    bundled = tomllib.loads((script.parent / ".streamlit/config.toml").read_text(encoding="utf-8"))
    if any(map(config.is_manually_set, ("theme.base", "theme.primaryColor"))):
        del bundled["theme"]["light"], bundled["theme"]["dark"]  # these would beat `[theme]`
    for key, value in (*_options_in(bundled), *defaults.items()):
        config._config_options_template[key].set_value(value)
    config._config_options = None  # or the next reading reports a change of settings
    find_files = config.get_config_files
    config.get_config_files = lambda file_name: find_files(file_name)[:2]  # home, working folder
    # Ours need no manifest, and the search reads the metadata of every installed package.
    manifest_scanner.scan_component_manifests = lambda max_workers=None: []
    announce = bootstrap._on_server_start

    def started(server: Server) -> None:
        announce(server)
        on_start()

    bootstrap._on_server_start = started
    cli.main(["run", str(script), *flags], standalone_mode=False)


def _options_in(table: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _options_in(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def send_in_batches(seconds: float) -> None:
    """Each time that Streamlit sends, it looks through every session."""
    runtime.runtime.MESSAGE_FLUSH_INTERVAL_SECS = seconds  # type: ignore[attr-defined]


def browser_secret() -> str | None:
    """What all tabs of one browser share, and no link holds: the token of Streamlit's own cookie.

    There is none if the browser refuses cookies, or `server.enableXsrfProtection` is off.
    """
    token, _ = decode_xsrf_token_string(context.cookies.get(XSRF_COOKIE_NAME, ""))
    return token.hex() if token else None


def follows_history() -> bool:
    """Whether Back or Forward started this run.

    The address alone does not tell: a fast click also brings one that is not the last written.
    """
    run = get_script_run_ctx()
    return run is not None and run.is_history_navigation


def is_fragment_run() -> bool:
    """As for a poll or within a dialog."""
    run = get_script_run_ctx()
    return run is not None and bool(run.fragment_ids_this_run)


def came_from_browser(key: str) -> bool:
    """Whether the last request held a value for the widget with this key."""
    if (run := get_script_run_ctx()) is None:
        return False
    state = run.session_state._state
    return state._get_widget_id(key) in state._new_widget_state


class Session:
    """The session whose script is running. It can be kept, and used after the run."""

    def __init__(self) -> None:
        context = get_script_run_ctx()
        assert context is not None
        self._context = context

    def is_connected(self) -> bool:
        return runtime.get_instance().is_active_session(self._context.session_id)

    def forget_uploads(self) -> None:
        self._context.uploaded_file_mgr.remove_session_files(self._context.session_id)

    def forget_old_callbacks(self, *, of_buttons: bool) -> None:
        """Those of the widgets that this run has not drawn."""
        keep = self._context.shared.widget_ids_this_run.snapshot()
        self._forget_callbacks(keep, of_buttons)

    def close(self) -> None:
        runtime.get_instance().close_session(self._context.session_id)
        # Streamlit's loop holds on to the last session that it served, so that is emptied too.
        self._context.session_state._state.clear()
        self._context.fragment_storage.clear()
        self._forget_callbacks(keep=frozenset(), of_buttons=True)

    def _forget_callbacks(self, keep: frozenset[str], of_buttons: bool) -> None:
        widgets = self._context.session_state._state._new_widget_state.widget_metadata
        for widget in widgets.keys() - keep:
            if widgets[widget].value_type == "trigger_value" and not of_buttons:
                continue
            # A component's events come through a second widget, whose id holds the component's.
            if not any(kept in widget for kept in keep):
                del widgets[widget]
