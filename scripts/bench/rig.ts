import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Child } from '../../test/support/child.ts';
import { scratchFolder } from '../../test/support/cleanup.ts';
import { acceptsConnections, freePort } from '../../test/support/ports.ts';
import { type Sshd, startSshd } from '../../test/support/sshd.ts';
import { program } from '../tools/programs.ts';
import type { TargetPorts } from './target.ts';

export interface Rig {
  readonly sshd: Sshd;
  readonly targets: TargetPorts;
  /** Replaces a measure's usual number of rounds. */
  readonly rounds: number | undefined;
}

/** The cells of one line of the table. */
export type Row = readonly [measure: string, ours: string, other: string, ratio: string];

export async function startRig(rounds: number | undefined): Promise<Rig> {
  const target = new Child([process.execPath, join(import.meta.dirname, 'target.ts')]);
  await target.until('the targets listened', () => target.stdout.includes('\n'));
  return { sshd: await startSshd(), targets: JSON.parse(target.stdout) as TargetPorts, rounds };
}

/** Starts OpenSSH's client with a forward to each target, and returns their local ports. */
export async function startSshForwards(
  settings: Sshd['settings'],
  targets: TargetPorts,
  options: readonly string[] = [],
): Promise<TargetPorts> {
  const knownHosts = join(scratchFolder(), 'known_hosts');
  writeFileSync(knownHosts, `[${settings.hostname}]:${settings.port} ${settings.host_key}\n`);
  const ports = { ...targets };
  const forwards: string[] = [];
  for (const name of Object.keys(targets) as (keyof TargetPorts)[]) {
    ports[name] = await freePort();
    forwards.push('-L', `127.0.0.1:${ports[name]}:127.0.0.1:${targets[name]}`);
  }
  const ssh = new Child(
    [
      await program('ssh'),
      ...['-F', 'none', '-N', '-o', 'BatchMode=yes', '-o', `UserKnownHostsFile=${knownHosts}`],
      ...['-i', settings.private_key_file, '-p', String(settings.port), ...options, ...forwards],
      `${settings.username}@${settings.hostname}`,
    ],
    { env: {} },
  );
  await ssh.until('ssh listened', () => acceptsConnections(ports.http));
  return ports;
}
