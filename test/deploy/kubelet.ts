// The subset of a kubelet that the chart's pods need: environment variables, volumes, the security context and probes.
import { once } from 'node:events';
import { chmodSync, chownSync } from 'node:fs';
import { get } from 'node:https';
import { createClient } from '@connectrpc/connect';
import { createGrpcTransport } from '@connectrpc/connect-node';
import { onTestFinished } from 'vitest';
import { Health, HealthCheckResponse_ServingStatus as Status } from '../../src/gen/health/v1/health_pb.js';
import { spawnInChroot } from './chroot.js';
import { createDirectoryWithFiles } from './tools.js';

/** Creates an empty directory that is writable by `groupId`. */
export function createVolume(groupId) {
  const directory = createDirectoryWithFiles({});
  chownSync(directory, 0, groupId);
  chmodSync(directory, 0o2775);
  return directory;
}

/** `secrets` maps Secret names to their data. `claims` maps claim names to directories, and new claims are added to it. */
export function startPod(image, { containers: [container], securityContext, volumes = [] }, { network, secrets, claims = {} }) {
  function resolveVolumeDirectory({ secret, persistentVolumeClaim: claim }) {
    if (secret) {
      const data = secrets[secret.secretName];
      return createDirectoryWithFiles(secret.items ? Object.fromEntries(secret.items.map(({ key, path }) => [path, data[key]])) : data);
    }
    if (claim) claims[claim.claimName] ??= createVolume(securityContext.fsGroup);
    return claim ? claims[claim.claimName] : createVolume(securityContext.fsGroup);
  }
  const directories = Object.fromEntries(volumes.map((volume) => [volume.name, resolveVolumeDirectory(volume)]));
  const readSecretValue = ({ secretKeyRef: { name, key } }) => secrets[name][key];
  const env = Object.fromEntries(container.env.map(({ name, value, valueFrom }) => [name, value ?? readSecretValue(valueFrom)]));

  const child = spawnInChroot({
    ...image,
    network,
    user: `${securityContext.runAsUser}:${securityContext.runAsGroup}`,
    readOnly: container.securityContext.readOnlyRootFilesystem,
    env: { ...image.env, ...env },
    command: [...(container.command ?? image.entrypoint), ...container.args],
    mounts: container.volumeMounts?.map(({ name, mountPath, readOnly }) => ({
      from: directories[name],
      to: mountPath,
      writable: !readOnly,
    })),
  });
  onTestFinished(() => child.stop('SIGKILL'));
  return { ...child, directories };
}

export async function runProbe({ grpc, httpGet }, { published }) {
  if (grpc) {
    const health = createClient(Health, createGrpcTransport({ baseUrl: `http://127.0.0.1:${published[grpc.port]}` }));
    return (await health.check({ service: grpc.service })).status === Status.SERVING;
  }
  // The kubelet also skips certificate verification.
  const url = `${httpGet.scheme}://127.0.0.1:${published[httpGet.port]}${httpGet.path}`;
  const [response] = await once(get(url, { rejectUnauthorized: false }), 'response');
  return response.resume().statusCode === 200;
}
