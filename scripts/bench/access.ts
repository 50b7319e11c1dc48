// What it costs to give each client its own run's tunnel, and to outlive a kill.
import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Child } from '../../test/support/child.ts';
import { providerBlock } from '../../test/support/hcl.ts';
import { holdTunnels, residentMiB } from '../../test/support/held-tunnels.ts';
import { holdAtPrompt } from '../../test/support/hold.ts';
import { freePort } from '../../test/support/ports.ts';
import { killAll } from '../../test/support/processes.ts';
import { waitFor } from '../../test/support/wait.ts';
import { createWorkspace } from '../../test/support/workspace.ts';
import { connectOnce, openEchoed, openManyEchoed, timed, timedRequest } from './loads.ts';
import type { Rig, Row } from './rig.ts';
import { comparison, figure, interleave, median, quantile } from './statistics.ts';

function provisioner(interpreter: readonly string[], command: string): string {
  return `
    resource "terraform_data" "client" {
      provisioner "local-exec" {
        interpreter = ${JSON.stringify(interpreter)}
        command     = ${command}
      }
    }`;
}

/** The client is a provisioner, so that its run is found as a dependent's is. */
export async function access({ sshd, targets, rounds = 9 }: Rig): Promise<Row[]> {
  const client = [process.execPath, join(import.meta.dirname, 'access-client.ts'), String(rounds)];
  const workspace = await createWorkspace(
    `${providerBlock(sshd.settings)}
    data "jumphost_ssh" "echo" { port = ${targets.echo} }
    data "jumphost_socks" "all" {}
    ${provisioner(client, 'jsonencode([data.jumphost_ssh.echo.local_port, data.jumphost_socks.all.local_port])')}`,
    { providers: [] },
  );
  await workspace.apply();
  const samples = JSON.parse(workspace.read('samples.json')) as Record<'one' | 'hundred', number[]>;
  return [
    ['Admitting a client beside 1,000 connections', figure(median(samples.one), 'ms'), '', ''],
    ['Admitting 100 clients at once beside them', figure(median(samples.hundred), 'ms'), '', ''],
  ];
}

/** The 99th percentile of a running connection's requests, with and without another process that connects all the time. */
export async function besideAdmissions({ sshd, targets, rounds = 9 }: Rig): Promise<Row[]> {
  const { ports } = await holdTunnels(sshd.settings, { echo: targets.echo });
  const [running, open] = [await openEchoed(ports.echo), await openManyEchoed(ports.echo, 1000)];
  const slowest = async (): Promise<number> => {
    const times: number[] = [];
    for (const end = performance.now() + 1000; performance.now() < end;)
      times.push(await timedRequest(running));
    return quantile(times, 0.99);
  };
  const loads = JSON.stringify(join(import.meta.dirname, 'loads.ts'));
  const script = `const { connectOnce } = await import(${loads}); console.log(); for (;;) await connectOnce(${ports.echo});`;
  const samples = await interleave(rounds, {
    alone: slowest,
    async beside() {
      const clients = new Child([process.execPath, '--input-type=module', '--eval', script]);
      await clients.until('it began', () => clients.stdout !== '');
      return slowest().finally(() => clients.kill());
    },
  });
  for (const socket of [running, ...open]) socket.resetAndDestroy();
  const title = 'A request while clients are admitted without pause, 99th percentile';
  return [[title, ...comparison(samples.beside, samples.alone, 'ms', 'with none')]];
}

export async function keeper({ sshd, targets, rounds = 5 }: Rig): Promise<Row[]> {
  const { ports, workspace } = await holdTunnels(sshd.settings, { echo: targets.echo });
  const keeperPid = (): Promise<number> => waitFor('a keeper', () => workspace.keeperPids()[0]);
  const mib = residentMiB(await keeperPid());
  const { revival } = await interleave(rounds, {
    async revival() {
      await sleep(500);
      await keeperPid();
      return timed(() => killAll(workspace.sidecarPids()).then(() => connectOnce(ports.echo)));
    },
  });
  return [
    ['Memory of the keeper', figure(mib, 'MiB'), '', ''],
    ['From the kill of a sidecar to an answer through its tunnel', figure(median(revival), 'ms'), '', ''],
  ];
}

/** The first job's sidecar listens, and passes the second job's download on to that job's own sidecar. */
export async function sharedPort({ sshd, targets }: Rig): Promise<Row[]> {
  const port = await freePort();
  const tunnel = (connect_timeout: string): string => `
    ${providerBlock({ ...sshd.settings, connect_timeout })}
    data "jumphost_ssh" "source" {
      port       = ${targets.source}
      local_port = ${port}
    }`;
  const first = await createWorkspace(`${tunnel('31s')}\nresource "terraform_data" "change" {}`, {
    providers: [],
  });
  await holdAtPrompt(first);

  const script = `
    const { downloadBytes, MIB, timed } = await import(${JSON.stringify(join(import.meta.dirname, 'loads.ts'))});
    console.log('took', await timed(() => downloadBytes(Number(process.argv[1]), 2048 * MIB)), 'ms');
    setInterval(() => {}, 1000);`;
  const client = [process.execPath, '--input-type=module', '--eval', script];
  const second = await createWorkspace(
    tunnel('32s') + provisioner(client, 'data.jumphost_ssh.source.local_port'),
    {
      providers: [],
      env: { JUMPHOST_RUNTIME_DIR: first.runtime },
    },
  );
  const apply = second.spawn(['apply', '-auto-approve']);
  const took = (): number => Number(/took ([\d.]+) ms/.exec(apply.stdout)?.[1]);
  await apply.until('the download ended', () => took() > 0);
  const peak = Math.max(...first.sidecarPids().map((pid) => residentMiB(pid, 'peak')));
  apply.process.kill('SIGINT');
  await once(apply.process, 'exit');
  return [
    ["A second job's download on a shared port", figure(2048_000 / took(), 'MiB/s'), '', ''],
    ['Peak memory of the larger of their sidecars', figure(peak, 'MiB'), '', ''],
  ];
}
