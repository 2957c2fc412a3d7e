"""A LangGraph agent that remembers each user across conversations. Arguments: the user's id and the message."""

import logging
import os
import sys
import uuid
from dataclasses import dataclass

from langchain_core.messages import HumanMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import Runtime

from memoryd_client import Client, MemorydError, create_event
from memoryd_client.messages import IngestRequest, Message, RecallRequest, Role

WORKSPACE = os.environ.get("MEMORY_WORKSPACE", "acme")
logger = logging.getLogger(__name__)
client = Client()
model = ChatOpenAI(model=os.environ.get("OPENAI_MODEL", "gpt-6-luna"))


@dataclass
class Conversation:
    user_id: str
    channel: str


def generate_reply(state: MessagesState, runtime: Runtime[Conversation]):
    *history, question = state["messages"]
    user_id, channel = runtime.context.user_id, runtime.context.channel
    request = RecallRequest(workspace=WORKSPACE, owner_id=user_id, author_id=user_id, channel=channel, query=question.text)
    try:
        context = client.memory.recall(request, timeout_ms=5000).context
    except MemorydError as error:
        logger.warning("answering without memory: %s", error)
        context = ""
    # The context block is not added to the state, so a checkpoint never keeps a memory that is later forgotten.
    prompt = HumanMessage(f"{context}\n\n{question.text}" if context else question.text)
    return {"messages": [model.invoke([*history, prompt])]}


def store_turn(state: MessagesState, runtime: Runtime[Conversation]):
    question, reply = state["messages"][-2:]
    user_id, channel = runtime.context.user_id, runtime.context.channel
    # LangGraph's message ids make a retry of this node idempotent.
    messages = [
        Message(owner_id=user_id, channel=channel, id=question.id, author=user_id, text=question.text),
        Message(owner_id=user_id, channel=channel, id=reply.id, role=Role.ASSISTANT, text=reply.text),
    ]
    try:
        client.memory.ingest(IngestRequest(workspace=WORKSPACE, events=[create_event(message) for message in messages]))
    except MemorydError as error:
        logger.warning("the turn was not stored: %s", error)


builder = StateGraph(MessagesState, context_schema=Conversation).add_sequence([generate_reply, store_turn])
graph = builder.add_edge(START, "generate_reply").compile()

if __name__ == "__main__":
    user_id, text = sys.argv[1:]
    result = graph.invoke({"messages": [HumanMessage(text)]}, context=Conversation(user_id, channel=str(uuid.uuid7())))
    print(result["messages"][-1].text)
