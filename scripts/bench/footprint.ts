import { readdirSync, readFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { holdTunnels, residentMiB } from '../../test/support/held-tunnels.ts';
import { connect, downloadBytes, MIB, openManyEchoed, timed } from './loads.ts';
import type { Rig, Row } from './rig.ts';
import { comparison, figure } from './statistics.ts';

/** Long enough to hold two keepalive probes. */
const IDLE_MS = 20_000;
/** V8 compacts its heap once, some seconds after the start. */
const SETTLE_MS = 15_000;

export function cpuMs(pid: number): number {
  const nanoseconds = (thread: string): number =>
    Number.parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, 'utf8'));
  return readdirSync(`/proc/${pid}/task`).reduce((sum, thread) => sum + nanoseconds(thread), 0) / 1e6;
}

export async function idle({ sshd, targets }: Rig): Promise<Row[]> {
  const { sidecar } = await holdTunnels(sshd.settings, { echo: targets.echo });
  await sleep(SETTLE_MS);
  const before = cpuMs(sidecar);
  await sleep(IDLE_MS);
  const percent = (100 * (cpuMs(sidecar) - before)) / IDLE_MS;
  return [
    ['Memory, idle', figure(residentMiB(sidecar), 'MiB'), '', ''],
    ['CPU, idle', `${percent.toFixed(2)}%`, '', ''],
  ];
}

export async function stalledReaders({ sshd, targets }: Rig): Promise<Row[]> {
  const { sidecar, ports } = await holdTunnels(sshd.settings, { source: targets.source });
  const stalled = await Promise.all(Array.from({ length: 20 }, () => connect(ports.source)));
  await downloadBytes(ports.source, 1024 * MIB);
  const peak = figure(residentMiB(sidecar, 'peak'), 'MiB');
  for (const socket of stalled) socket.destroy();
  return [['Peak memory, 20 stalled readers beside 1 GiB', peak, '', '']];
}

async function holdConnections({ sshd, targets }: Rig, count: number): Promise<{ ms: number; mib: number }> {
  const { sidecar, ports } = await holdTunnels(sshd.settings, { echo: targets.echo });
  let sockets: Socket[] = [];
  const ms = await timed(async () => {
    sockets = await openManyEchoed(ports.echo, count);
  });
  const mib = residentMiB(sidecar);
  for (const socket of sockets) socket.resetAndDestroy();
  return { ms, mib };
}

export async function manyConnections(rig: Rig): Promise<Row[]> {
  const [few, many] = [await holdConnections(rig, 1000), await holdConnections(rig, 10_000)];
  return [
    ['Memory, 1,000 open connections', figure(few.mib, 'MiB'), '', ''],
    ['Memory, 10,000 open connections', ...comparison([many.mib], [few.mib], 'MiB', '1,000')],
    ['Opening 10,000 connections', ...comparison([many.ms], [few.ms], 'ms', '1,000')],
  ];
}
