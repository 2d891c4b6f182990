"""The harness's answers to what the launcher asks from inside a run of a Python program."""

from typing import Any

from sandgrade.doors import Consulted, Decided, Visit
from sandgrade.llm.requests import Request, Said
from sandgrade.llm.scripted import Ended
from sandgrade.llm.tools import Tool
from sandgrade.protocol import Message


def served(visit: Visit, message: Message) -> Any:
    match message["op"]:
        case "consulted":
            visit.happenings.put(consulted := Consulted())
            return consulted.reply.result()
        case "decided":
            visit.happenings.put(Decided(message["kind"], message["reason"][:200]))
        case "passed_over":
            visit.passed_over[message["text"]] = None
        case "noted":
            visit.notes[message["text"]] = None
        case "strangers":
            return visit.strangers()
        case "requests":
            return visit.requests
        case "asked":
            try:
                return visit.ask_model(request_in(message))
            except Ended:
                return None
    return None


def request_in(message: Message) -> Request:
    tools = [Tool(each["name"], each["description"], each["parameters"]) for each in message["tools"]]
    return Request([Said(*each) for each in message["messages"]], tools, message["shape"])
