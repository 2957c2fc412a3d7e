import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { findProgram } from './programs.mjs';
import { createServerDirectory, findFreePort, startServerProcess } from './server-process.mjs';

/** Starts a Prometheus server that scrapes the URL `target` every 500 ms and adds `labels` to its series. */
export async function startPrometheus(target, labels) {
  const [directory, address] = [createServerDirectory(), `127.0.0.1:${await findFreePort()}`];
  const scrapeConfig = { job_name: labels.job, scrape_interval: '500ms', static_configs: [{ targets: [new URL(target).host], labels }] };
  writeFileSync(join(directory, 'prometheus.yml'), JSON.stringify({ scrape_configs: [scrapeConfig] }));

  async function callApi(path, parameters) {
    const { data, error } = await (await fetch(`http://${address}/api/v1/${path}?${new URLSearchParams(parameters)}`)).json();
    if (error) throw new Error(`${JSON.stringify(parameters)}: ${error}`);
    return data;
  }
  const query = async (expression) => (await callApi('query', { query: expression })).result;

  const server = await startServerProcess({
    command: findProgram('prometheus'),
    args: ['--config.file=prometheus.yml', '--storage.tsdb.path=data', `--web.listen-address=${address}`],
    directory,
    probe: () => query('up'),
    stopSignal: 'SIGKILL',
  });
  return Object.assign(server, { query, listLabelValues: (selector, label) => callApi(`label/${label}/values`, { 'match[]': selector }) });
}
