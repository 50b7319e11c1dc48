import { once } from 'node:events';
import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { behindProxy, holdTunnels } from '../../test/support/held-tunnels.ts';
import {
  connect,
  connectOnce,
  download,
  MIB,
  newConnections,
  openEchoed,
  smallRequests,
  timedRequest,
  startDownload,
  timed,
  upload,
} from './loads.ts';
import { type Rig, type Row, startSshForwards } from './rig.ts';
import { comparison, interleave, median } from './statistics.ts';
import type { TargetPorts } from './target.ts';

const ROUND_TRIP_MS = 50;
const FIRST_CONNECTIONS = 200;
const SLOW_LINK = { bytesPerSecond: 500_000, transfers: 10, uploadBytes: 3 * MIB };
const SSH = '`ssh -L`';

type Load = (ports: TargetPorts) => Promise<number>;

/** Afterwards it waits for an echo, so that nothing of this round is in flight during the next. */
function contender(ports: TargetPorts, load: Load): () => Promise<number> {
  return async () => {
    const result = await load(ports);
    (await openEchoed(ports.echo)).destroy();
    return result;
  };
}

async function againstSsh(
  { sshd, targets, rounds }: Rig,
  load: Load,
  roundTripMs = 0,
): Promise<Record<'ours' | 'ssh', number[]>> {
  const { settings } = roundTripMs === 0 ? sshd : await behindProxy(sshd, roundTripMs);
  return interleave(rounds ?? (roundTripMs === 0 ? 11 : 5), {
    ours: contender((await holdTunnels(settings, targets)).ports, load),
    ssh: contender(await startSshForwards(settings, targets), load),
  });
}

export async function throughput({ sshd, targets, rounds = 9 }: Rig): Promise<Row[]> {
  const ours = (await holdTunnels(sshd.settings, targets)).ports;
  const ssh = await startSshForwards(sshd.settings, targets);
  const gcm = await startSshForwards(sshd.settings, targets, ['-c', 'aes128-gcm@openssh.com']);
  const loads: Record<string, Load> = {
    Download: (ports) => download(ports.source, 1000),
    Upload: (ports) => upload(ports.sink, 1000),
  };
  const rows: Row[] = [];
  for (const [name, load] of Object.entries(loads)) {
    const samples = await interleave(rounds, {
      ours: contender(ours, load),
      ssh: contender(ssh, load),
      gcm: contender(gcm, load),
    });
    rows.push(
      [`${name}, loopback`, ...comparison(samples.ours, samples.ssh, 'MiB/s', SSH)],
      [`${name}, loopback`, ...comparison(samples.ours, samples.gcm, 'MiB/s', `${SSH}, aes128-gcm`)],
    );
  }
  return rows;
}

export async function longPath(rig: Rig): Promise<Row[]> {
  const down = await againstSsh(rig, (ports) => download(ports.source, 4000), ROUND_TRIP_MS);
  const up = await againstSsh(rig, (ports) => upload(ports.sink, 3000), ROUND_TRIP_MS);
  return [
    ['Download, 50 ms round trip', ...comparison(down.ours, down.ssh, 'MiB/s', SSH)],
    ['Upload, 50 ms round trip', ...comparison(up.ours, up.ssh, 'MiB/s', SSH)],
  ];
}

export async function request(rig: Rig): Promise<Row[]> {
  const { ours, ssh } = await againstSsh(rig, (ports) => smallRequests(ports.echo, 400));
  return [['Small request and answer', ...comparison(ours, ssh, 'ms', SSH)]];
}

export async function connection(rig: Rig): Promise<Row[]> {
  const { ours, ssh } = await againstSsh(rig, (ports) => newConnections(ports.echo, 400));
  return [['New connection', ...comparison(ours, ssh, 'ms', SSH)]];
}

/** Before V8 has optimized any of it, which is all that most runs see. */
export async function firstConnections({ sshd, targets, rounds = 21 }: Rig): Promise<Row[]> {
  const load = async ({ echo }: TargetPorts): Promise<number> => {
    const times: number[] = [];
    while (times.length < FIRST_CONNECTIONS) times.push(await timed(() => connectOnce(echo)));
    return median(times);
  };
  const through = (settings: object) => async (): Promise<number> => {
    const { ports, apply, workspace } = await holdTunnels(settings, targets);
    return load(ports).finally(() => apply.decline().then(() => workspace.nothingLeft()));
  };
  const { ours, machine, ssh } = await interleave(rounds, {
    ours: through(sshd.settings),
    machine: through({ ...sshd.settings, access: 'machine' }),
    ssh: async () => load(await startSshForwards(sshd.settings, targets)),
  });
  const title = `New connection, the first ${FIRST_CONNECTIONS} of a login`;
  return [
    [title, ...comparison(ours, ssh, 'ms', SSH)],
    [`${title}, \`access = "machine"\``, ...comparison(machine, ssh, 'ms', SSH)],
  ];
}

export async function besideBulk(rig: Rig): Promise<Row[]> {
  const load: Load = async (ports) => {
    const bulk = startDownload(ports.source);
    await sleep(500);
    return smallRequests(ports.echo, 2000).finally(() => bulk.socket.resetAndDestroy());
  };
  const { ours, ssh } = await againstSsh(rig, load, ROUND_TRIP_MS);
  return [['Small request beside a download, 50 ms', ...comparison(ours, ssh, 'ms', SSH)]];
}

export async function slowLink({ sshd, targets, rounds = 3 }: Rig): Promise<Row[]> {
  const { proxy, settings } = await behindProxy(sshd, ROUND_TRIP_MS);
  proxy.throttle({ up: SLOW_LINK.bytesPerSecond, down: SLOW_LINK.bytesPerSecond });
  const ours = (await holdTunnels(settings, targets)).ports;
  const beside =
    (start: (ports: TargetPorts) => Promise<Socket> | Socket, ask: 'open' | 'new'): Load =>
    async (ports) => {
      const open = await openEchoed(ports.echo);
      const transfers = await Promise.all(
        Array.from({ length: SLOW_LINK.transfers }, async () => start(ports)),
      );
      await sleep(2000);
      const ms = await (ask === 'open' ? timedRequest(open) : timed(() => connectOnce(ports.echo)));
      for (const socket of [open, ...transfers]) socket.resetAndDestroy();
      return ms;
    };
  const anUpload = async ({ sink }: TargetPorts): Promise<Socket> => {
    const socket = await connect(sink);
    socket.write(Buffer.alloc(SLOW_LINK.uploadBytes));
    return socket;
  };
  const aDownload = ({ source }: TargetPorts): Socket => startDownload(source).socket;
  const loads: [name: string, load: Load][] = [
    ['Small request beside ten uploads', beside(anUpload, 'open')],
    ['New connection beside ten uploads', beside(anUpload, 'new')],
    ['Small request beside ten downloads', beside(aDownload, 'open')],
    [
      'Upload of 2 MiB',
      async (ports) => {
        await connectOnce(ports.echo);
        const socket = (await connect(ports.sink)).resume();
        return timed(() => once(socket.end(Buffer.alloc(2 * MIB)), 'close'));
      },
    ],
  ];
  const rows: Row[] = [];
  for (const [name, load] of loads) {
    // The reset drops what is still on its way, so each round has a new login on an empty link.
    const round = (ports: TargetPorts): Promise<number> => load(ports).finally(() => proxy.reset());
    const samples = await interleave(rounds, {
      ours: () => round(ours),
      ssh: async () => round(await startSshForwards(settings, targets)),
    });
    rows.push([`${name}, 4 Mbit/s`, ...comparison(samples.ours, samples.ssh, 'ms', SSH)]);
  }
  return rows;
}
