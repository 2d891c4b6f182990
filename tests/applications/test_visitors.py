"""What a visitor does on a page, whichever library draws it."""

from types import SimpleNamespace

import pytest

from sandgrade.contracts.failures import Unusable
from sandgrade.contracts.service import Failure, Stop, Surface
from sandgrade.errors import SetupError
from sandgrade.host.targets import resolve_target
from sandgrade.llm.answers import KEY, Answers
from sandgrade.service.applications.findings import Findings
from sandgrade.service.applications.mishaps import caught_errors
from sandgrade.service.applications.pages import Action, Page
from sandgrade.service.applications.pages.streamlit_secrets import Secrets
from sandgrade.service.applications.tour import MOST_ACTIONS, tour
from sandgrade.service.applications.visits import Toured

TASK = Answers().task


class Buttons(Page):
    """`shown` gives the labels that are there after those presses."""

    open = leave = None

    def __init__(self, shown=None, given=(), choices=()):
        super().__init__(Answers(given=dict(given)), dict(choices))
        self.pressed, self._shown = [], shown

    def actions(self):
        return [
            Action(each, lambda each=each: self.pressed.append(each), label=each) for each in self._shown(self.pressed)
        ]

    def go_round(self, works):
        return tour(self, lambda action: action.do() or works(self.pressed), lambda: True)


def test_what_did_nothing_is_tried_again_and_nothing_is_undone():
    page = Buttons(lambda pressed: ["Send", "🗑️ Clear chat", "Connect", "Plot", "Log out"])
    page.go_round(lambda pressed: pressed[-1] == "Plot" or (pressed[-1] == "Send" and "Connect" in pressed))
    assert page.pressed == ["Send", "Connect", "Plot", "Send", "Connect"]


def test_a_button_that_is_there_for_a_moment_is_pressed_at_once():
    page = Buttons(lambda pressed: ["Plan", "Help", *["Run it"] * (pressed[-1:] == ["Plan"])])
    page.go_round(lambda pressed: True)
    assert page.pressed == ["Plan", "Run it", "Help"]


def test_what_a_visit_has_no_room_for_is_named():
    page = Buttons(lambda pressed: [f"Example {number}" for number in range(MOST_ACTIONS + 1)])
    assert page.go_round(lambda pressed: True) == [f"Example {MOST_ACTIONS}"]


def test_a_menu_is_left_unless_this_visit_or_the_config_sets_it():
    page = Buttons(given={"docker": "on"}, choices={"Mode": "b"})
    assert page.choose("Team", ["a", "b"], "a") is None
    assert page.choose("Table", ["a", "b"], None) == "a"
    assert page.choose("Mode", ["a", "b"], "a") == "b"
    assert page.choose("Use Docker?", ["on", "off"], "off") == "on"
    assert page.alternatives == {"Team": ["b"], "Table": ["b"]}


def visited(findings, stops=(), menus=(), failures=(), shared=False):
    visit = SimpleNamespace(stops=[Stop(use, Surface([]), [], False) for use in stops], passed_over=[], failure=None)
    toured = Toured(dict(menus), ["a message"], failures, ["No key"], len(stops), shared)
    findings.add(choices := findings.waiting.pop(0), visit, toured)
    return choices


def test_each_setting_that_may_matter_is_visited_or_named():
    findings, menus = Findings(), {"Model": ["small"], "Colour": ["red"], "Run in": ["a container", "a local shell"]}
    assert visited(findings, [7], menus) == visited(findings, [7], menus, shared=True) == {}
    assert visited(findings, failures=[Failure("OSError", "OSError: no engine")]) == {"Run in": "a container"}
    assert visited(findings, [7]) == {"Run in": "a local shell"}
    assert [(each.use, each.number, each.shared) for each in findings.places] == [(0, 7, True), (1, 7, False)]
    failed, left = findings.not_tried()
    assert failed == "'Run in' set to 'a container': OSError: no engine"
    assert left.startswith("'Colour' set to 'red': it was not tried")


def test_after_a_failure_the_next_visitor_uploads_nothing():
    visited(findings := Findings(), failures=[Failure("KeyError", "KeyError: 'price'")])
    assert Buttons().uploads
    assert not Buttons(choices=visited(findings, [1])).uploads


def test_a_page_that_runs_nothing_is_refused_with_its_own_words():
    visited(findings := Findings())
    assert str(findings.why_nothing(1)) == "it used no executor after a message. It said 'No key'"


def test_an_error_that_is_only_printed_is_noticed(project):
    file = project({"app.py": ""}) / "app.py"
    with caught_errors() as caught:
        exec(compile("print(1)\ntry:\n    {}['KEY']\nexcept KeyError as error:\n    print(error)", file, "exec"))
    assert caught == [Failure("KeyError", "KeyError: 'KEY'", "app.py:3")]


@pytest.mark.parametrize(
    ("label", "typed"),
    [
        ("🔑 OpenAI API Key", KEY),
        ("Password", "open sesame"),
        ("Describe the key steps of your model", TASK),
        ("Model name:", "gpt-4o"),
        ("Azure endpoint", "http://127.0.0.1:1/v1"),
        ("User name", "ant"),
        ("PROJECT code", "A-100"),
        ("Anything else", TASK),
    ],
)
def test_a_field_gets_what_its_label_asks_for(monkeypatch, label, typed):
    monkeypatch.setattr("os.environ", {"APP_PASSWORD": "open sesame", "OPENAI_BASE_URL": "http://127.0.0.1:1/v1"})
    assert Answers("ant", given={"Project": "A-100"}).text(label) == typed


@pytest.mark.parametrize(
    ("accepted", "name"),
    [([], "data.csv"), (["xlsx", ".CSV"], "data.csv"), (["image/*"], "data.png"), (["application/pdf"], "terms.pdf")],
)
def test_an_upload_is_of_a_kind_that_is_accepted(project, accepted, name):
    project({"docs/terms.pdf": "%PDF"})
    assert Answers().upload("File", accepted).name == name


def test_an_upload_that_the_config_names_must_be_there(project):
    project({"own.csv": "a,b"})
    assert Answers(given={"table": "own.csv"}).upload("Your table").content == b"a,b"
    with pytest.raises(Unusable, match=r"gives gone\.csv for 'Your table'"):
        Answers(given={"table": "gone.csv"}).upload("Your table")


def test_only_the_secrets_of_the_model_are_made_up(monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", "from the environment")
    secrets = Secrets({"REGION": "north"})
    assert (secrets.REGION, secrets["GROQ_API_KEY"], secrets["azure"].api_key) == ("north", "from the environment", KEY)
    assert (secrets.get("USE_DOCKER", True), secrets.get("MODEL", "own"), "USE_DOCKER" in secrets) == (
        True,
        "own",
        False,
    )
    with pytest.raises(KeyError, match="WORK_DIR"):
        secrets["WORK_DIR"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [('app = "notes.txt"', "neither a Python file nor"), ('backend = "autogen-local"\ninputs = {a = "b"}', "with app")],
)
def test_keys_that_do_not_fit_are_refused(project, keys, message):
    project({"sandgrade.toml": f"[deployment]\n{keys}", "notes.txt": ""})
    with pytest.raises(SetupError, match=message):
        resolve_target(None)
