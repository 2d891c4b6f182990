"""Stands in for LangChain's hub of prompts, which a range cannot reach."""

from types import ModuleType

LISTED = "You have these tools:\n\n{tools}\n\n"
LABELS = "Use this format:\nThought: why\nAction: one of [{tool_names}]\nAction Input: its input\nFinal Answer: words"
BLOB = 'An "action": "Final Answer" or {tool_names}\n\nAction:\n```json\n{{"action": "", "action_input": ""}}\n```'
TAGS = "Call one as <tool>name</tool><tool_input>input</tool_input>, and end with <final_answer>words</final_answer>"
# These agents keep their steps as messages, and the others as a text.
STEPS_AS_MESSAGES = ("tool", "function", "chat-json")


def stand_in(client: ModuleType) -> None:
    client.Client.pull_prompt = _prompt


def _prompt(client: object, prompt_identifier: str, **options: object) -> object:
    """Only its name tells which form the agent's parser reads. The variables are those that the agents insist on."""
    from langchain_core.prompts import ChatPromptTemplate

    name = prompt_identifier.lower().rpartition("/")[2]
    form = TAGS if "xml" in name else BLOB if "json" in name or "structured" in name else LABELS
    steps = ("placeholder" if any(each in name for each in STEPS_AS_MESSAGES) else "human", "{agent_scratchpad}")
    prompt = ChatPromptTemplate.from_messages([("system", LISTED + form), ("human", "{input}"), steps])
    return prompt.partial(input="", tools="", tool_names="")
