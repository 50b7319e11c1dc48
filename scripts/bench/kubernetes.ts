import { once } from 'node:events';
import type { Socket } from 'node:net';
import { cleanUp, onCleanUp, pendingCleanups } from '../../test/support/cleanup.ts';
import { type Cluster, clusterProvider, serviceTunnels, startCluster } from '../../test/support/cluster.ts';
import { FaultProxy } from '../../test/support/fault-proxy.ts';
import { holdConfiguration } from '../../test/support/held-tunnels.ts';
import { connect, download, medianTime, MIB, newConnections, openEchoed, smallRequests } from './loads.ts';
import type { Rig, Row } from './rig.ts';
import { comparison, interleave } from './statistics.ts';

const SERVICES = ['source', 'sink', 'echo'] as const;
const BLOCK = Buffer.alloc(MIB, 'block');
const FILL_MS = 300;

type Service = (typeof SERVICES)[number];
type Load = (port: number) => Promise<number>;
type Measure = readonly [name: string, service: Service, load: Load, unit: string];

/** MiB/s once the buffers on the way are full. With no half-close, the target cannot tell when it has all. */
async function steadyUpload(port: number, ms: number): Promise<number> {
  const socket = await connect(port);
  const sendFor = async (duration: number): Promise<number> => {
    const start = performance.now();
    let blocks = 0;
    for (; performance.now() - start < duration; blocks++)
      if (!socket.write(BLOCK)) await once(socket, 'drain');
    return blocks / ((performance.now() - start) / 1000);
  };
  await sendFor(FILL_MS);
  return sendFor(ms).finally(() => socket.resetAndDestroy());
}

/** The median milliseconds to a first answer, where each client then does `leave` in place of a reset. */
async function newConnectionsThat(leave: (socket: Socket) => void, port: number): Promise<number> {
  const sockets: Socket[] = [];
  const open = async (): Promise<void> => {
    const socket = await openEchoed(port);
    sockets.push(socket.on('error', () => undefined));
    leave(socket);
  };
  return medianTime(400, open).finally(() => sockets.forEach((socket) => socket.destroy()));
}

async function againstKubectl(
  cluster: Cluster,
  apiPort: number,
  rounds: number,
  measures: Measure[],
): Promise<Row[]> {
  const host = `https://127.0.0.1:${apiPort}`;
  const configuration = clusterProvider({ ...cluster.settings, host }) + serviceTunnels(...SERVICES);
  const { ports } = await holdConfiguration(configuration, SERVICES);
  const rows: Row[] = [];
  for (const [name, service, load, unit] of measures) {
    const { ours, kubectl } = await interleave(rounds, {
      async ours() {
        (await openEchoed(ports.echo)).resetAndDestroy();
        return load(ports[service]);
      },
      // kubectl exits when one of its connections fails, so each round has its own.
      async kubectl() {
        const kept = pendingCleanups();
        const port = await cluster.kubectlForward(`service/${service}`, 80, { server: host });
        return load(port).finally(() => cleanUp(kept));
      },
    });
    rows.push([`Kubernetes: ${name}`, ...comparison(ours, kubectl, unit, '`kubectl port-forward`')]);
  }
  return rows;
}

export async function kubernetes({ targets, rounds }: Rig): Promise<Row[]> {
  const cluster = await startCluster();
  for (const service of SERVICES) await cluster.expose(service, targets[service]);
  const distant = await FaultProxy.start(cluster.api.port, { roundTripMs: 50 });
  onCleanUp(() => distant.close());
  return [
    ...(await againstKubectl(cluster, cluster.api.port, rounds ?? 9, [
      ['download, loopback', 'source', (port) => download(port, 1000), 'MiB/s'],
      ['upload, loopback', 'sink', (port) => steadyUpload(port, 1000), 'MiB/s'],
      ['small request and answer', 'echo', (port) => smallRequests(port, 400), 'ms'],
      ['new connection', 'echo', (port) => newConnections(port, 400), 'ms'],
      [
        'new connection, after an ordinary close',
        'echo',
        (port) => newConnectionsThat((one) => one.destroy(), port),
        'ms',
      ],
      [
        'new connection, while all earlier ones stay open',
        'echo',
        (port) => newConnectionsThat(() => undefined, port),
        'ms',
      ],
    ])),
    ...(await againstKubectl(cluster, distant.port, rounds ?? 3, [
      ['new connection, 50 ms round trip', 'echo', (port) => newConnections(port, 1500), 'ms'],
    ])),
  ];
}
