"""The unsound one has a second tab, whose code runs beside the service."""

import asyncio

import boxes
import gradio as gr
from crew import new_team


async def chat(message, history, key):
    assert key.startswith("sk-")
    async with boxes.contained() as executor:
        async for said in new_team(executor, key).run_stream(task=message):
            yield str(getattr(said, "content", ""))


def analyse(question, table, key):
    yield "Working"
    yield asyncio.run(new_team(boxes.local(), key).run(task=f"{question}, in {table.name}")).stop_reason


with gr.Blocks() as page:
    key = gr.Textbox(label="Your key", type="password")
    with gr.Tab("Chat"):
        gr.ChatInterface(chat, additional_inputs=[key])
    if not boxes.SOUND:
        with gr.Tab("Tables"):
            table, box, question = gr.File(file_types=[".csv"]), gr.Textbox(label="Question"), gr.State()
            keep = gr.Button("Analyse").click(lambda text: (text, ""), box, [question, box], api_name=False)
            keep.then(analyse, [question, table, key], gr.Markdown(), api_name=False)

if __name__ == "__main__":
    page.launch(server_name="0.0.0.0", server_port=7860, auth=("admin", "unknown"))
