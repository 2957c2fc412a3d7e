// A mock OpenTelemetry collector that receives OTLP over HTTP on loopback.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';

function decodeAnyValue({ arrayValue, intValue, ...other }) {
  if (arrayValue) return arrayValue.values.map(decodeAnyValue);
  return intValue === undefined ? Object.values(other)[0] : Number(intValue);
}

const decodeAttributes = (attributes) => Object.fromEntries(attributes.map(({ key, value }) => [key, decodeAnyValue(value)]));

const decodeSpans = ({ resourceSpans }) =>
  resourceSpans.flatMap(({ resource, scopeSpans }) =>
    scopeSpans
      .flatMap(({ spans }) => spans)
      .map((span) => ({ ...span, attributes: decodeAttributes(span.attributes), resource: decodeAttributes(resource.attributes) })),
  );

/** `getSpans` decodes only OTLP/JSON, which the returned `settings` select. */
export async function startCollector() {
  const requests = [];
  const server = createServer(async (request, response) => {
    requests.push({ path: request.url, headers: request.headers, body: await buffer(request) });
    response.end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${server.address().port}`;
  return {
    url,
    requests,
    settings: { OTEL_EXPORTER_OTLP_ENDPOINT: url, OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json', OTEL_BSP_SCHEDULE_DELAY: 50 },
    getSpans: () => requests.flatMap(({ body }) => decodeSpans(JSON.parse(body))),
    stop() {
      server.close();
      server.closeAllConnections();
    },
  };
}
