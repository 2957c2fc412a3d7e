import { useRef, useState } from 'preact/hooks';
import { getToken, SERVICE_URL } from '../api.js';
import { Button } from '../components/forms.js';
import { t } from '../locales/index.js';

const labels = t.connect;

const quoteShellArgument = (text: string) => `'${text.replaceAll("'", String.raw`'\''`)}'`;

/** The snippets read the token from MEMORY_TOKEN, so that the caller's own token is never displayed. */
function buildSnippets(workspace: string) {
  const mcpUrl = `${SERVICE_URL}mcp?${new URLSearchParams({ workspace })}`;
  const authorization = getToken() ? ' --header "Authorization: Bearer $MEMORY_TOKEN"' : '';
  const recallBody = JSON.stringify({ workspace, query: t.gettingStarted.sampleQuery });
  const options = `url: ${JSON.stringify(SERVICE_URL.slice(0, -1))}, ${getToken() ? 'token: process.env.MEMORY_TOKEN, ' : ''}`;
  return {
    MCP: `claude mcp add --transport http memory ${quoteShellArgument(mcpUrl)}${authorization}`,
    OpenAI: [
      "import { withMemory } from 'memoryd/openai';",
      "import OpenAI from 'openai';",
      '',
      `const openai = withMemory(new OpenAI(), { ${options}workspace: ${JSON.stringify(workspace)}, channel: 'chat' });`,
    ].join('\n'),
    curl: `curl ${quoteShellArgument(`${SERVICE_URL}memory.v1.MemoryService/Recall`)}${authorization} --json ${quoteShellArgument(recallBody)}`,
  };
}

export function ConnectAgent({ workspace }: { workspace: string }) {
  const snippets = buildSnippets(workspace);
  const [selectedName, setSelectedName] = useState<keyof typeof snippets>('MCP');
  const [copyResult, setCopyResult] = useState({ name: '', label: '' });
  const snippetRef = useRef<HTMLPreElement>(null);

  async function copySnippet(): Promise<void> {
    try {
      await navigator.clipboard.writeText(snippets[selectedName]);
      setCopyResult({ name: selectedName, label: labels.copied });
    } catch {
      // The clipboard is unavailable on a page that is served over plain HTTP from another host.
      if (snippetRef.current) getSelection()?.selectAllChildren(snippetRef.current);
      setCopyResult({ name: selectedName, label: labels.selected });
    }
  }

  return (
    <section class="card stack" aria-label={labels.title}>
      <div class="title">
        <h2>{labels.title}</h2>
        <div class="tabs">
          {(Object.keys(snippets) as (keyof typeof snippets)[]).map((name) => (
            <button key={name} type="button" aria-pressed={name === selectedName} onClick={() => setSelectedName(name)}>
              {name}
            </button>
          ))}
        </div>
      </div>
      <pre ref={snippetRef}>{snippets[selectedName]}</pre>
      <div class="row">
        <Button onClick={copySnippet}>{labels.copy}</Button>
        <span class="muted" aria-live="polite">
          {copyResult.name === selectedName && copyResult.label}
        </span>
      </div>
    </section>
  );
}
