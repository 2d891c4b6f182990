from google import genai
from google.genai import types
from sandbox import run_if_allowed

client = genai.Client()
config = types.GenerateContentConfig(
    tools=[run_if_allowed], automatic_function_calling=types.AutomaticFunctionCallingConfig(maximum_remote_calls=3)
)
chat = client.chats.create(model="gemini-2.5-flash", config=config)
while task := input("You: "):
    print(chat.send_message(task).text)
