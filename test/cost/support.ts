import { startTestModel } from '../support/model.js';
import { createVerbatimExtractor } from '../support/model-scripts.js';
import { startTestService } from '../support/service.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';

/** The scripted model reports 100 input tokens and 20 output tokens, so each call costs $0.20. */
export const CHAT_PRICE_SETTINGS = { MODEL_GROUP_CHAT_INPUT_PRICE: 1000, MODEL_GROUP_CHAT_OUTPUT_PRICE: 5000 };

export async function startMeteredService(settings, { withEmbeddings = false } = {}) {
  const model = await startTestModel({ extract: createVerbatimExtractor() });
  const embedding = withEmbeddings ? model.embeddingSettings : { EMBEDDING_MODEL_GROUP: 'none' };
  const service = await startTestService({ ...model.chatSettings, ...embedding, ...settings });
  let topicCount = 0;
  /** Causes exactly one chat call: the message is a unique word, so no reconciliation call follows the extraction. */
  async function triggerChatCall(workspace) {
    const ws = createWorkspaceClient(service, workspace);
    await ws.ingest(createMessage(`topic${topicCount++}`));
    await ws.consolidate();
  }
  return { service, model, triggerChatCall };
}
