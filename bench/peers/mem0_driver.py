"""Child process of mem0.mjs: runs mem0 without inference, one workspace at a time, in the working directory."""

import json
import sys
import tempfile
import warnings
from importlib.metadata import version

import en_core_web_sm  # noqa: F401  Fails early if missing; mem0 would otherwise download it.
from fastembed import SparseTextEmbedding
from mem0 import Memory
from mem0.embeddings.openai import OpenAIEmbedding
from mem0.utils.spacy_models import get_nlp_full, get_nlp_lemma

EMBEDDER = json.loads(sys.argv[1])
USER = "workspace"
# mem0's BM25 only reranks the 4 x top_k nearest vectors, so the default top_k of 20 would lower its recall.
TOP_K = 200


class PrefixedEmbedding(OpenAIEmbedding):
    """Adds the query or document prefix according to memory_action, since mem0 has no prefix setting."""

    def embed(self, text, memory_action=None):
        return super().embed(self.get_prefix(memory_action) + text, memory_action)

    def embed_batch(self, texts, memory_action="add"):
        return super().embed_batch([self.get_prefix(memory_action) + text for text in texts], memory_action)

    @staticmethod
    def get_prefix(action):
        return EMBEDDER["prefixes"]["query" if action == "search" else "document"]


def open_memory():
    directory = tempfile.mkdtemp(dir=".")
    # mem0 constructs a chat client that it never calls here. It also gets the loopback URL.
    loopback = {"provider": "openai", "config": {"openai_base_url": EMBEDDER["url"], "api_key": "none"}}
    qdrant = {"path": directory, "embedding_model_dims": EMBEDDER["dimension"]}
    memory = Memory.from_config(
        {
            "llm": loopback,
            "embedder": loopback,
            "vector_store": {"provider": "qdrant", "config": qdrant},
            "history_db_path": f"{directory}/history.db",
        }
    )
    memory.embedding_model = PrefixedEmbedding(memory.embedding_model.config)
    # mem0's default encoder without its stop word download: the lemmatizer has already removed spaCy's stop words.
    memory.vector_store._bm25_encoder = SparseTextEmbedding("Qdrant/bm25", specific_model_path=directory, stopwords=set())
    return memory


class Driver:
    memory = None

    def describe(self):
        # mem0 silently continues without the spaCy pipelines, which would lower its score.
        if not (get_nlp_lemma() and get_nlp_full()):
            raise RuntimeError("spaCy's model did not load")
        return ", ".join(f"{name} {version(name)}" for name in ("mem0ai", "qdrant-client", "fastembed", "spacy", "en_core_web_sm"))

    def store(self, messages):
        # One store per workspace, because a search in local Qdrant scans the whole store.
        self.close()
        self.memory = open_memory()
        for position, message in enumerate(messages):
            turn = {"role": message["role"], "content": message["content"]}
            self.memory.add(turn, user_id=USER, metadata={"position": position, "timestamp": message["time"]}, infer=False)
        # mem0 swallows keyword search errors.
        if self.memory.vector_store.keyword_search("memory") is None:
            raise RuntimeError("mem0's BM25 keyword search failed")

    def search(self, question):
        found = self.memory.search(question, filters={"user_id": USER}, top_k=TOP_K)
        return [{"position": hit["metadata"]["position"], "text": hit["memory"]} for hit in found["results"]]

    def close(self):
        if self.memory:
            self.memory.vector_store.client.close()


warnings.filterwarnings("ignore", "Payload indexes have no effect")
replies, sys.stdout = sys.stdout, sys.stderr
driver = Driver()
for line in sys.stdin.buffer:
    method, fields = json.loads(line)
    print(json.dumps(getattr(driver, method)(**fields)), file=replies, flush=True)
driver.close()
