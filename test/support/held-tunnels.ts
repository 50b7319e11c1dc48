import { readdirSync, readFileSync } from 'node:fs';
import { type FaultProxy, faultsBefore } from './fault-proxy.ts';
import { providerBlock } from './hcl.ts';
import { type HeldApply, holdAtPrompt } from './hold.ts';
import { procFile } from './processes.ts';
import type { Sshd } from './sshd.ts';
import { createWorkspace, type Environment, type Workspace } from './workspace.ts';

export interface HeldTunnels<Name extends string> {
  /** The local port of each tunnel. */
  ports: Record<Name, number>;
  sidecar: number;
  workspace: Workspace;
  apply: HeldApply;
  log(): string;
}

/** Opens a tunnel to each of the named ports on the bastion, and holds Terraform at its prompt. */
export async function holdTunnels<Name extends string>(
  settings: object,
  targets: Record<Name, number>,
): Promise<HeldTunnels<Name>> {
  const blocks = Object.entries<number>(targets).map(
    ([name, port]) => `
      data "jumphost_ssh" "${name}" {
        hostname = "127.0.0.1"
        port     = ${port}
      }
      output "${name}" { value = data.jumphost_ssh.${name}.local_port }
    `,
  );
  return holdConfiguration(providerBlock(settings) + blocks.join(''), Object.keys(targets) as Name[]);
}

/** The same for any configuration, which has an output with the local port for each name. */
export async function holdConfiguration<Name extends string>(
  configuration: string,
  names: readonly Name[],
  env?: Environment,
): Promise<HeldTunnels<Name>> {
  const workspace = await createWorkspace(configuration, { providers: [], env });
  const apply = await holdAtPrompt(workspace);
  const [sidecar] = workspace.sidecarPids();
  if (sidecar === undefined) throw new Error('No sidecar is running.');
  const ports = Object.fromEntries(names.map((name) => [name, apply.port(name)]));
  return {
    ports: ports as Record<Name, number>,
    sidecar,
    workspace,
    apply,
    log: () => sidecarLog(workspace),
  };
}

export function sidecarLog(workspace: Workspace): string {
  return workspace
    .runtimeFiles('.log')
    .map((file) => readFileSync(file, 'utf8'))
    .join('');
}

/** Puts a fault proxy in front of an sshd, until clean-up. `settings` lead through it. */
export async function behindProxy(
  sshd: Sshd,
  roundTripMs = 0,
): Promise<{ proxy: FaultProxy; settings: Sshd['settings'] }> {
  const proxy = await faultsBefore(sshd.port, roundTripMs);
  return { proxy, settings: { ...sshd.settings, port: proxy.port } };
}

export function openDescriptors(pid: number): number {
  return readdirSync(`/proc/${pid}/fd`).length;
}

/** The resident memory of a process now, or at its peak. */
export function residentMiB(pid: number, when: 'now' | 'peak' = 'now'): number {
  const field = when === 'now' ? /^VmRSS:\s*(\d+)/m : /^VmHWM:\s*(\d+)/m;
  const kib = field.exec(procFile(pid, 'status'))?.[1];
  if (kib === undefined) throw new Error(`Process ${pid} is not running.`);
  return Number(kib) / 1024;
}
