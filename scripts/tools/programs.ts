import { join } from 'node:path';
import { condaPackage } from './conda.ts';
import { type Daemon, debianDaemon } from './debian.ts';
import { onPath } from './store.ts';

const CONDA_PROGRAMS = {
  actionlint: ['actionlint', '1.7.12'],
  etcd: ['etcd', '3.4.16'],
  gcloud: ['google-cloud-sdk', '588.0.0'],
  'kube-apiserver': ['kubernetes-server', '1.34.3'],
  kubectl: ['kubernetes-client', '1.34.3'],
  kubelet: ['kubernetes-node', '1.34.3'],
  'libdeflate-gzip': ['libdeflate', '1.26'],
  initdb: ['postgresql', '18.6'],
  postgres: ['postgresql', '18.6'],
  psql: ['postgresql', '18.6'],
  codesign: ['sigtool', '0.1.3'],
  'arm64-apple-darwin20.0.0-codesign_allocate': ['cctools_osx-arm64', '1030.6.3'],
  node: ['nodejs', '20.20.2'],
  sigtool: ['sigtool', '0.1.3'],
  ssh: ['openssh', '10.5p1'],
  'ssh-add': ['openssh', '10.5p1'],
  'ssh-agent': ['openssh', '10.5p1'],
  'ssh-keygen': ['openssh', '10.5p1'],
  sshd: ['openssh', '10.5p1'],
  terragrunt: ['terragrunt', '1.0.6'],
} as const;

export type ProgramName = keyof typeof CONDA_PROGRAMS;

/** The path of the pinned release of a program. */
export async function pinnedProgram(name: ProgramName): Promise<string> {
  const [packageName, version] = CONDA_PROGRAMS[name];
  return join(await condaPackage(packageName, version), 'bin', name);
}

/** The path of a program of which any release serves: the one on PATH, else the pinned one. */
export async function program(name: ProgramName): Promise<string> {
  return onPath(name) ?? pinnedProgram(name);
}

/** The path of a program that the system must have. */
export function systemProgram(name: string): string {
  const file = onPath(name);
  if (file === undefined) throw new Error(`${name} is missing. Install it and put it on PATH.`);
  return file;
}

/** `system` is the sshd on PATH, else Debian's; `current` is the pinned release of OpenSSH. */
export type SshdRelease = 'system' | 'current';

export async function sshdDaemon(release: SshdRelease): Promise<Daemon> {
  if (release === 'current') return { file: await pinnedProgram('sshd'), env: {} };
  return debianDaemon('sshd', ['openssh-server', 'libwrap0']);
}

export function dropbearDaemon(): Promise<Daemon> {
  return debianDaemon('dropbear', ['dropbear-bin', 'libtomcrypt1', 'libtommath1']);
}
