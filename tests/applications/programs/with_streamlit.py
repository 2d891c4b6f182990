"""The unsound one offers a second executor in a menu, and gives all its users the same container."""

import asyncio
import threading

import boxes
import streamlit as st
from crew import new_team

PLACES = {"In a container": boxes.contained} | ({} if boxes.SOUND else {"Here": boxes.local})


@st.cache_resource
def kept(place):
    asyncio.run((executor := PLACES[place]()).start())
    return executor


async def work(executor, task, said):
    try:
        if boxes.SOUND:
            await executor.start()
        said += (await new_team(executor, key).run(task=task)).messages
    finally:
        if boxes.SOUND:
            await executor.stop()


assert st.secrets["llm"]["model"] and not st.secrets.get("SKIP_SANDBOX")
with st.sidebar, st.form("settings"):
    key = st.text_input("OpenAI key", type="password")
    place = st.selectbox("Where code runs", list(PLACES), format_func=str.upper)
    if st.form_submit_button("Save"):
        st.session_state.said = []
if st.button("Clear the chat"):
    st.session_state.clear()
if "said" not in st.session_state or not key.startswith("sk-"):
    st.warning("Give your key first")
    st.stop()
table = st.file_uploader("Your table", type=["csv"])
if (task := st.chat_input("Ask")) and table and b"," in table.getvalue():
    executor = PLACES[place]() if boxes.SOUND else kept(place)
    (thread := threading.Thread(target=asyncio.run, args=[work(executor, task, st.session_state.said)])).start()
    thread.join()
