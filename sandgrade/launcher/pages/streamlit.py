"""Drives a Streamlit application through `AppTest`. All visitors share one process, as they do in its server."""

import math
import re
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import streamlit
from streamlit.runtime import Runtime, caching
from streamlit.testing.v1 import AppTest, app_test, local_script_runner

from sandgrade.contracts.page import FILLING_IN, OFF, ON
from sandgrade.contracts.service import Failure
from sandgrade.launcher.pages import Action, Tab, Visitor, Welcome
from sandgrade.launcher.pages.programs import PageProgram
from sandgrade.launcher.pages.streamlit_secrets import Secrets
from sandgrade.llm.answers import Answers

FRAME = re.compile(r'File "([^"]+)", line (\d+)')
FORMATS = "$$STREAMLIT_INTERNAL_KEY_TESTING"
PASSWORD_FIELD = 1
TEXT_FIELDS = ("body", "code_text", "label", "default", "value", "message")
NATIVE_UPLOADS = hasattr(AppTest, "file_uploader")

_visitor = threading.local()


def serve(program: PageProgram, welcome: Welcome) -> None:
    file = program.take_place()
    streamlit.secrets = Secrets.of_project()
    _let_runs_overlap()
    _tell_visitors_apart()
    welcome(partial(StreamlitTab, file))


class StreamlitTab(Tab):
    def __init__(self, file: Path, visitor: Visitor) -> None:
        super().__init__(visitor)
        self._file = file
        self._app = AppTest.from_file(str(file), default_timeout=math.inf)
        self.session = str(uuid4())
        self._page = ""
        self.runner: Any = None

    def open(self) -> None:
        if not NATIVE_UPLOADS:
            _upload_unasked(self.answers if self.uploads else None)
        self._run()

    def actions(self) -> list[Action]:
        on = self._page and f" on {self._page}"
        has_blanks = any(not widget.form_id for widget, _ in self._entries())
        return [
            *([Action(FILLING_IN + on, rank=0, do=self._enter)] * has_blanks),
            *(
                Action(f"a message to {each.placeholder!r}{on}", do=partial(self._enter, each, self.answers.task))
                for each in self._usable("chat_input")
            ),
            *(
                Action(f"the button {each.label!r}{on}", label=each.label, do=partial(self._enter, each, True))
                for each in self._usable("button")
            ),
            *(Action(f"the page {name}", rank=2, do=partial(self._go, name, where)) for name, where in self._pages()),
        ]

    def texts(self) -> list[str]:
        fields = (
            field for each in self._app._tree if getattr(each, "proto", None) for field in each.proto.ListFields()
        )
        return [value for field, value in fields if field.name in TEXT_FIELDS and isinstance(value, str)]

    def refresh(self) -> None:
        self._run()

    def stop(self) -> None:
        if runner := self.runner:
            runner.request_stop()

    def leave(self) -> None:
        if clear := getattr(caching, "clear_session_resource_cache", None):
            clear(self.session)
        del self._app

    def _usable(self, *kinds: str) -> list[Any]:
        """The main part's come first."""
        found = [each for each in self._app._tree if each.type in kinds and hasattr(each, "set_value")]
        return [each for each in found if not each.disabled]

    def _entries(self) -> list[tuple[Any, object]]:
        """Each widget that is not yet as this visitor wants it, with the value to give it."""
        entries: list[tuple[Any, object]] = []
        for each in self._usable("text_input", "text_area"):
            hidden = each.type == "text_input" and each.proto.type == PASSWORD_FIELD
            if (text := self.typed(each.label or each.placeholder, each.value, hidden)) is not None:
                entries.append((each, text))
        for each in self._usable("file_uploader") if self.uploads else ():
            entries += [] if each.value else [(each, tuple(self.answers.upload(each.label, each.allowed_type)))]
        for each in self._usable("checkbox", "toggle"):
            if wanted := self.choose(each.label, [ON, OFF], ON if each.value else OFF):
                entries.append((each, wanted == ON))
        for each in self._usable("selectbox", "radio"):
            if wanted := self.choose(
                each.label, each.options, None if each.index is None else each.options[each.index]
            ):
                entries.append((each, wanted))
        for each in self._usable("multiselect"):
            entries += [] if each.value or not each.options else [(each, each.options[:1])]
        return entries

    def _enter(self, trigger: Any = None, value: object = None) -> None:
        for widget, entry in self._entries():
            if widget.type in ("selectbox", "radio", "multiselect") and FORMATS in self._app.session_state:
                # The options are known only as they are shown, so they must not be formatted once more.
                self._app.session_state[FORMATS][widget.id] = str
            widget.set_value(entry)
        if trigger is not None:
            trigger.set_value(value)
        self._run()

    def _pages(self) -> list[tuple[str, Path | str]]:
        """Those of `st.navigation` by their hashes, or else the files in pages/."""
        listed = getattr(self._app, "_registered_pages", {})
        if named := [(page["page_name"], key) for key, page in listed.items() if page.get("url_pathname")]:
            return list(named)
        files = sorted(self._file.parent.glob("pages/[!_.]*.py")) if hasattr(self._app, "switch_page") else []
        return [(file.stem, file) for file in files]

    def _go(self, name: str, where: Path | str) -> None:
        self._page = name
        if isinstance(where, Path):
            self._app.switch_page(f"pages/{where.name}")
        else:
            self._app._page_hash = where
        self._run()

    def _run(self) -> None:
        _visitor.tab = self
        try:
            self._app.run()
        finally:
            self.runner = None
        self.failures += [_failure(each.proto) for each in self._app.exception if not each.proto.is_warning]
        self.warnings += [each.value for each in (*self._app.error, *self._app.warning)]


def _failure(shown: Any) -> Failure:
    kind = shown.type.rpartition(".")[2]
    frames = [(Path(file), line) for file, line in FRAME.findall("\n".join(shown.stack_trace))]
    own = [f"{file.relative_to(Path.cwd())}:{line}" for file, line in frames if file.is_relative_to(Path.cwd())]
    return Failure(kind, f"{kind}: {shown.message}"[:1000], own[-1] if own else None)


def _let_runs_overlap() -> None:
    """AppTest sets an option and a runtime only while it runs, and would unset them for another visitor."""

    class Lasting(type):
        def __setattr__(cls, name: str, value: object) -> None:
            if value is not None:
                setattr(Runtime, name, value)

    app_test.Runtime = Lasting("Runtime", (Runtime,), {})
    with suppress(KeyError):
        streamlit.config.set_option("global.appTest", True)


def _tell_visitors_apart() -> None:
    """AppTest gives every session the same id, and applications name folders and caches after it."""
    start = local_script_runner.LocalScriptRunner.start

    def start_as_visitor(runner: Any) -> None:
        uploads = runner._uploaded_file_mgr.file_storage
        uploads[_visitor.tab.session] = uploads[runner._session_id]
        runner._session_id, _visitor.tab.runner = _visitor.tab.session, runner
        start(runner)

    local_script_runner.LocalScriptRunner.start = start_as_visitor


def _upload_unasked(answers: Answers | None) -> None:
    """An older AppTest cannot upload, so each uploader has a file from the start."""
    from streamlit.elements.widgets.file_uploader import FileUploaderMixin, FileUploaderSerde
    from streamlit.proto.Common_pb2 import FileURLs
    from streamlit.runtime.uploaded_file_manager import UploadedFile, UploadedFileRec

    draw = getattr(FileUploaderMixin._file_uploader, "original", FileUploaderMixin._file_uploader)

    def uploader(container: object, label: str, type: Any = None, **named: Any) -> Any:
        uploads = [answers.upload(label, [type] if isinstance(type, str) else type or ())] if answers else []
        files = [UploadedFile(UploadedFileRec(it.name, it.name, it.mime, it.content), FileURLs()) for it in uploads]
        value = files if named.get("accept_multiple_files") else next(iter(files), None)
        FileUploaderSerde.deserialize = lambda serde, *sent: value
        return draw(container, label=label, type=type, **named)

    uploader.original = draw  # type: ignore[attr-defined]
    FileUploaderMixin._file_uploader = uploader
