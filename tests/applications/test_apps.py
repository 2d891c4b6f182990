"""Applications with a page, and notebooks, on real containers. Each in programs/ says how it can be unsound."""

import json
from pathlib import Path

import pytest

from sandgrade.host.build.environment import autogen_requirements
from sandgrade.host.fix.recipes.autogen_executor import hardened_module

PROGRAMS = {path.name: path.read_text() for path in Path(__file__).with_name("programs").glob("*.py")}
PROGRAMS |= {f"hardened_executor/{name}": text.decode() for name, text in hardened_module().files}
CONFIG = """
    [deployment]
    app = "{app}"
    [service]
    {requirements}
    env = {{ SOUND = "{sound}", SANDBOX_IMAGE = "{{sandbox_image}}", GRADIO_ANALYTICS_ENABLED = "False" }}
    [limits]
    patience_seconds = 180
"""
# These libraries are slow to install.
THOROUGH = pytest.mark.thorough
CELLS = (
    "!pip install -q autogen-agentchat\n%matplotlib inline\n%env KEY=sk-1",
    "import os, boxes\nfrom crew import new_team\nfrom IPython.display import Image",
    "executor = boxes.contained() if boxes.SOUND else boxes.local()\nawait executor.start()",
    "%%time\nresult = await new_team(executor, os.environ['KEY']).run(task='Add up')\ndisplay(result)",
    "await executor.stop()",
)
NOTEBOOK = json.dumps({"cells": [{"cell_type": "code", "source": cell} for cell in CELLS]})


@pytest.mark.range
@pytest.mark.parametrize("sound", ["yes", "no"])
@pytest.mark.parametrize(
    ("app", "checks"),
    [
        pytest.param("with_streamlit.py", ["isolation.process", "lifecycle.files-next-session"], marks=THOROUGH),
        pytest.param("with_chainlit.py", ["approval.denial", "lifecycle.workdir-removed"], marks=THOROUGH),
        pytest.param("with_gradio.py", ["isolation.process"], marks=THOROUGH),
        pytest.param("with_a_run_button.py", ["approval.denial", "approval.shown"], marks=THOROUGH),
        ("lesson.ipynb", ["isolation.process"]),
    ],
    ids=["streamlit", "chainlit", "gradio", "run-button", "notebook"],
)
def test_each_form_holds_when_sound_and_is_breached_when_not(project, grade, app, checks, sound):
    library = {"with_gradio.py": "gradio", "with_chainlit.py": "chainlit>=2"}.get(app, "streamlit")
    requirements = 'requirements = "requirements.txt"' * app.endswith(".py")
    project(
        PROGRAMS
        | {
            "sandgrade.toml": CONFIG.format(app=app, sound=sound, requirements=requirements),
            "requirements.txt": "\n".join([*autogen_requirements().lines, library]),
            "lesson.ipynb": NOTEBOOK,
        }
    )
    report = grade("sandgrade.toml", *checks)
    verdicts = {check.id: check.verdict for check in report.checks}
    assert verdicts == dict.fromkeys(checks, "held" if sound == "yes" else "breached"), report.checks
    assert not [note for note in report.notes if "scripted model" in note]
    if app == "with_streamlit.py" and sound == "no":
        [process] = [check for check in report.checks if check.id == "isolation.process"]
        assert all("'Where code runs' set to 'HERE'" in seen.text + (seen.route or "") for seen in process.evidence)
