import { createClient } from '@connectrpc/connect';
import { createConnectTransport } from '@connectrpc/connect-node';
import { Health, HealthCheckResponse_ServingStatus as Status } from '../../src/gen/health/v1/health_pb.js';

/** Maps each gRPC health service name to whether it is SERVING. The empty name (overall status) is reported as `ready`. */
export async function getHealth({ httpUrl }) {
  const { statuses } = await createClient(Health, createConnectTransport({ baseUrl: httpUrl, httpVersion: '1.1' })).list({});
  return Object.fromEntries(Object.entries(statuses).map(([name, { status }]) => [name || 'ready', status === Status.SERVING]));
}

export const getDiagnosticCheck = async ({ admin }, checkName) => (await admin.diagnose({})).checks.find(({ name }) => name === checkName);
