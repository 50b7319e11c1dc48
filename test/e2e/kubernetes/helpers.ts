import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import tls from 'node:tls';
import { connectThrough, dialerFor } from '../../support/dialling.ts';
import { onCleanUp, startTcpTarget } from '../../support/index.ts';
import { machineWith } from '../../support/machine.ts';
import { IS_REAL_KUBELET } from '../../support/real-kubelet/guest.ts';

export const ENOUGH = { 'pods/portforward': ['get', 'create'], pods: ['get', 'list'], services: ['get'] };

/** How long a connection waits for a pod that never listens. */
export const PATIENCE_MS = IS_REAL_KUBELET ? 20_000 : 3000;

export const target = (by, name, port = 80, namespace = 'default') => ({ namespace, by, name, port });

export function clusterDialer(kubernetes, machine = machineWith(), flat = {}) {
  return dialerFor({ ...flat, kubernetes }, machine, { lastLeg: 'kubernetes' });
}

export async function dialCluster(...args) {
  return (await clusterDialer(...args)).dial();
}

/** A server that answers whatever it is sent with its name. Gives its port. */
export async function startNamed(name) {
  const answer = (socket) => socket.on('data', () => socket.write(name)).on('end', () => socket.end());
  return (await startTcpTarget(answer)).port;
}

/** A proxy before the API server. It passes each request on, unless `intercept` returns true. Gives its settings. */
export async function startFront(cluster, intercept) {
  const { keyFile, certificateFile, ca } = cluster.client;
  const server = tls.createServer(
    { key: readFileSync(keyFile), cert: readFileSync(certificateFile) },
    (socket) => {
      socket.on('error', () => undefined);
      socket.once('data', (head) => {
        if (intercept(String(head), socket)) return;
        const { port, hostname, ca: apiCa } = cluster.api;
        const onward = tls.connect({ host: '127.0.0.1', port, servername: hostname, ca: apiCa });
        onward.on('error', () => socket.destroy()).write(head);
        socket.on('close', () => onward.destroy());
        socket.pipe(onward).pipe(socket);
      });
    },
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onCleanUp(() => void server.close());
  const host = `https://127.0.0.1:${server.address().port}`;
  return { host, tls_server_name: 'certified', cluster_ca_certificate: ca };
}

export async function answerOn(stream) {
  stream.write('who?');
  const [answer] = await once(stream, 'data');
  stream.destroy();
  return String(answer);
}

export const whoAnswers = async (link, to) => answerOn(await connectThrough(link, to));
export const whoAnswersAt = (port) => answerOn(connect(port, '127.0.0.1'));
