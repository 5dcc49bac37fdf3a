"""A visitor without a browser: a client of Streamlit's websocket, for a server on this machine."""

import json
import time
import urllib.request
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import Any
from urllib.parse import parse_qs, urlencode

from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from streamlit.proto.WidgetStates_pb2 import WidgetState
from websockets.sync.client import connect

PATIENCE = 120  # seconds

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Tab:
    """Keywords are the link's parameters. Each action returns once the page has been drawn."""

    def __init__(self, address: str, headers: Mapping[str, str] | None = None, **link: Any) -> None:
        self.address, self.query = address, urlencode(link, doseq=True)
        self.headers = dict(headers or {})  # give them to another tab, and it is of this browser
        if "Cookie" not in self.headers:
            with _direct.open(f"{address}/_stcore/health") as reply:
                self.headers["Cookie"] = reply.headers["Set-Cookie"].partition(";")[0]
        self._connect()

    def _connect(self) -> None:
        self.elements: list[tuple[str, Any]] = []  # each one's type and its message
        self._session = ""
        self._polls: dict[str, float] = {}  # the fragments that ask to be rerun, and how often
        self._known: dict[str, ForwardMsg] = {}  # as in a browser, these are not sent again
        self._stack = ExitStack()
        connection = connect(
            f"{self.address.replace('http', 'ws', 1)}/_stcore/stream",
            subprotocols=["streamlit"],
            additional_headers=self.headers,
            proxy=None,
            max_size=None,
            open_timeout=PATIENCE,
            ping_interval=None,
        )
        self._socket = self._stack.enter_context(connection)
        self._rerun()

    def __enter__(self) -> "Tab":
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def link(self) -> dict[str, str]:
        return {name: values[-1] for name, values in parse_qs(self.query, True).items()}

    def find(self, kind: str, label: str = "") -> list[Any]:
        found = [element for its_kind, element in self.elements if its_kind == kind]
        return [element for element in found if not label or element.label == label]

    def component(self, key: str) -> Any:
        """The data of one of Passlens's own components."""
        return json.loads(self._component(key).json)[0]

    def _component(self, key: str) -> Any:
        return next(each for each in self.find("bidi_component") if each.id.endswith(f"-{key}"))

    def send(self, key: str, **event: Any) -> None:
        """An event of a component, such as a click in the pass list."""
        letters = {"letters": [{"number": time.time_ns() // 1000, "to": key, "event": event}]}
        self._rerun(WidgetState(id=self._component("mailbox").id, json_value=json.dumps(letters)))

    def press(self, label: str) -> None:
        self._rerun(WidgetState(id=self.find("button", label)[0].id, trigger_value=True))

    def type(self, label: str, text: object) -> None:
        self._rerun(WidgetState(id=self.find("text_input", label)[0].id, string_value=str(text)))

    def submit(self, label: str, text: str, button: str) -> None:
        """A form of one field."""
        field = WidgetState(id=self.find("text_input", label)[0].id, string_value=text)
        self._rerun(field, WidgetState(id=self.find("button", button)[0].id, trigger_value=True))

    def pick(self, label: str, option: str) -> None:
        """From a menu, or from a row of options."""
        if menus := self.find("selectbox", label):
            return self._rerun(WidgetState(id=menus[0].id, string_value=option))
        state = WidgetState(id=self.find("button_group", label)[0].id)
        state.string_array_value.data.append(option)
        return self._rerun(state)

    def upload(self, label: str, name: str, data: bytes, *more: tuple[str, bytes]) -> None:
        state, cookie = (
            WidgetState(id=self.find("file_uploader", label)[0].id),
            self.headers["Cookie"],
        )
        for each, contents in ((name, data), *more):
            file = state.file_uploader_state_value.uploaded_file_info.add(
                name=each, size=len(contents)
            )
            file.file_id = boundary = uuid.uuid4().hex
            head = f'--{boundary}\r\nContent-Disposition: form-data; name="file"; filename="{each}"'
            headers = {
                "Content-Type": f"multipart/form-data; boundary={boundary}",
                "Cookie": cookie,
                "X-Xsrftoken": cookie.partition("=")[2],
            }
            body = f"{head}\r\n\r\n".encode() + contents + f"\r\n--{boundary}--\r\n".encode()
            target = f"{self.address}/_stcore/upload_file/{self._session}/{file.file_id}"
            _direct.open(urllib.request.Request(target, body, headers, method="PUT")).close()
        self._rerun(state)

    def download(self, label: str) -> bytes:
        request = BackMsg()
        operation = request.backend_operation_request
        operation.request_id, operation.session_id = uuid.uuid4().hex, self._session
        operation.deferred_file.file_id = self.find("download_button", label)[0].deferred_file_id
        self._socket.send(request.SerializeToString())
        reply = next(m for m in self._replies() if m.HasField("backend_operation_response"))
        with _direct.open(
            self.address + reply.backend_operation_response.deferred_file.url
        ) as file:
            return bytes(file.read())

    def poll(self, *states: WidgetState) -> None:
        self._rerun(*states, fragment=next(iter(self._polls)))

    def reload(self) -> None:
        self._stack.close()
        self._connect()

    def go_back_to(self, query: str) -> None:
        """As Back and Forward do."""
        self.query = query
        self._rerun(is_history=True)

    def settle(self) -> None:
        """Poll, as a browser does, until the checks and any other job are in."""
        deadline = time.monotonic() + PATIENCE
        while self._polls:
            if time.monotonic() > deadline:
                raise TimeoutError("The page is still polling.")
            time.sleep(next(iter(self._polls.values())))
            self.poll()

    def _rerun(self, *states: WidgetState, fragment: str = "", is_history: bool = False) -> None:
        request = BackMsg()
        rerun = request.rerun_script
        rerun.query_string, rerun.fragment_id = self.query, fragment
        rerun.is_auto_rerun, rerun.is_history_navigation = bool(fragment), is_history
        rerun.widget_states.widgets.extend(states)
        rerun.cached_message_hashes.extend(self._known)
        self._socket.send(request.SerializeToString())
        for message in self._replies():
            self._take(message)
        if faults := self.find("exception"):
            raise RuntimeError("\n".join([*faults[0].stack_trace, faults[0].message]))

    def _replies(self) -> Iterator[ForwardMsg]:
        while True:
            message = ForwardMsg.FromString(self._socket.recv(PATIENCE, decode=False))
            if message.WhichOneof("type") != "script_finished":
                yield self._known[message.ref_hash] if message.ref_hash else message
            elif message.script_finished != ForwardMsg.FINISHED_EARLY_FOR_RERUN:
                return

    def _take(self, message: ForwardMsg) -> None:
        if message.metadata.cacheable:
            self._known[message.hash] = message
        match message.WhichOneof("type"):
            case "new_session" if not message.metadata.run.fragment_ids:
                self._session = message.new_session.initialize.session_id
                self.elements, self._polls = [], {}
            case "page_info_changed":
                self.query = message.page_info_changed.query_string
            case "auto_rerun":
                self._polls[message.auto_rerun.fragment_id] = message.auto_rerun.interval
            case "delta" if kind := message.delta.new_element.WhichOneof("type"):
                self.elements.append((kind, getattr(message.delta.new_element, kind)))
