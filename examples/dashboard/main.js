import { createClient } from '@connectrpc/connect';
import { createConnectTransport } from '@connectrpc/connect-web';
import { MemoryService, Phase } from 'memoryd/messages';
import { watchProgress } from './watch-progress.js';

const findElement = (selector) => document.querySelector(selector);

// Uses `textContent` and never HTML, because the service's responses can contain user input.
function showAlert(text) {
  findElement('[role=alert]').textContent = text;
}

function renderProgress({ workspace, phase, done, total, memories, usage, eta, error }) {
  const statistics = [`${done} of ${total}`, `${memories} memories`, `${usage.inputTokens + usage.outputTokens} tokens`];
  if (eta) statistics.push(`${eta.seconds} s left`);
  findElement('section').hidden = false;
  findElement('h2').textContent = `${workspace}: ${Phase[phase].toLowerCase()}`;
  findElement('progress').value = total ? done / total : Number(phase === Phase.DONE);
  findElement('[role=status]').textContent = statistics.join(' · ');
  showAlert(error);
}

function createMemoryClient(baseUrl, token) {
  const addAuthorization = (next) => (request) => {
    if (token) request.header.set('authorization', `Bearer ${token}`);
    return next(request);
  };
  return createClient(MemoryService, createConnectTransport({ baseUrl, interceptors: [addAuthorization] }));
}

let controller;

findElement('form').addEventListener('submit', async (event) => {
  event.preventDefault();
  controller?.abort();
  controller = new AbortController();
  const { signal } = controller;
  findElement('section').hidden = true;
  showAlert('');

  const { url, token, workspace } = Object.fromEntries(new FormData(event.target));
  const memory = createMemoryClient(url, token.trim());
  const openStream = event.submitter.value === 'start' ? memory.rebuild : memory.watchRebuild;
  try {
    await watchProgress(memory, openStream({ workspace }, { signal }), {
      signal,
      onProgress: renderProgress,
      onDisconnect: () => showAlert('Reconnecting…'),
    });
  } catch (error) {
    // In a browser, a CORS rejection is indistinguishable from a network error.
    const hint = error.cause instanceof TypeError ? `. Is the service up, with ${location.origin} in MEMORY_CORS_ORIGINS?` : '';
    if (!signal.aborted) showAlert(error.message + hint);
  }
});
