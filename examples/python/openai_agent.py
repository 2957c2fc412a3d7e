"""An OpenAI Agents SDK agent that remembers each user across conversations. Arguments: the user's id and the message."""

import asyncio
import logging
import os
import sys

from agents import Agent, RunConfig, RunContextWrapper, Runner, function_tool

from memoryd_client import AsyncClient, MemorydError, create_event
from memoryd_client.messages import IngestRequest, Message, RecallRequest, Role

WORKSPACE = os.environ.get("MEMORY_WORKSPACE", "acme")
logger = logging.getLogger(__name__)
client = AsyncClient()


async def recall_context(user_id: str, query: str) -> str:
    request = RecallRequest(workspace=WORKSPACE, owner_id=user_id, author_id=user_id, query=query)
    return (await client.memory.recall(request, timeout_ms=5000)).context


# The owner comes from the run context and is not a tool parameter, so the model cannot read another user's memory.
@function_tool
async def search_memory(wrapper: RunContextWrapper[str], query: str) -> str:
    """Searches earlier conversations with this user, and the team's shared memory."""
    return await recall_context(wrapper.context, query) or "No results."


agent = Agent[str](
    name="Assistant",
    instructions="Answer briefly. If the message lacks a fact that the user may have told you before, call search_memory.",
    model=os.environ.get("OPENAI_MODEL", "gpt-6-luna"),
    tools=[search_memory],
)


async def run_turn(user_id: str, text: str) -> str:
    try:
        context = await recall_context(user_id, text)
    except MemorydError as error:
        logger.warning("answering without memory: %s", error)
        context = ""
    # Tracing would upload the recalled text to OpenAI, whichever provider serves the model.
    result = await Runner.run(agent, f"{context}\n\n{text}".lstrip(), context=user_id, run_config=RunConfig(tracing_disabled=True))
    messages = [
        Message(owner_id=user_id, author=user_id, text=text),
        Message(owner_id=user_id, role=Role.ASSISTANT, text=result.final_output),
    ]
    try:
        await client.memory.ingest(IngestRequest(workspace=WORKSPACE, events=[create_event(message) for message in messages]))
    except MemorydError as error:
        logger.warning("the turn was not stored: %s", error)
    return result.final_output


if __name__ == "__main__":
    print(asyncio.run(run_turn(*sys.argv[1:])))
