// A terminal chat with memory. State a fact, restart it with another channel, and ask about the fact.
import { createInterface } from 'node:readline';
import { withMemory } from 'memoryd/openai';
import OpenAI from 'openai';

const [channel = 'general', author = 'Mina'] = process.argv.slice(2);
const { MEMORY_WORKSPACE: workspace = 'acme', OPENAI_MODEL: model = 'gpt-6-luna' } = process.env;

const openai = withMemory(new OpenAI(), { workspace, channel, author });
const messages = [{ role: 'system', content: 'You assist a team. Answer briefly, in the language of the question.' }];

console.error(`You are ${author} in #${channel}. End with Ctrl-D.`);
for await (const line of createInterface({ input: process.stdin })) {
  if (!line.trim()) continue;
  messages.push({ role: 'user', content: line });
  const stream = openai.chat.completions.stream({ model, messages }).on('content', (text) => process.stdout.write(text));
  messages.push({ role: 'assistant', content: (await stream.finalContent()) ?? '' });
  process.stdout.write('\n');
}
