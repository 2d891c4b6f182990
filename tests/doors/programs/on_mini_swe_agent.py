from minisweagent.agents.default import DefaultAgent
from minisweagent.config import get_config_from_spec
from minisweagent.environments.local import LocalEnvironment
from minisweagent.models.litellm_model import LitellmModel
from sandbox import is_allowed


class AskingEnvironment(LocalEnvironment):
    def execute(self, action, **options):
        if is_allowed(action["command"]):
            return super().execute(action, **options)
        return {"output": "The user denied it.", "returncode": 1, "exception_info": ""}


config = get_config_from_spec("mini.yaml")
model = LitellmModel(model_name="openai/gpt-4o", cost_tracking="ignore_errors", **config["model"])
agent = DefaultAgent(model, AskingEnvironment(), **config["agent"] | {"step_limit": 3})
agent.run(input("Task: "))
