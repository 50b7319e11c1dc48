import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { Child, output } from './child.ts';
import { writeFiles } from './machine.ts';
import type { Sshd } from './sshd.ts';

export interface ControlMaster {
  child: Child;
  socket: string;
}

/** Gives `home` an ssh_config and known_hosts for the host `gate`, and no key. `lines` go into its block. */
export function configureGate(home: string, sshd: Sshd, lines = '', port = sshd.port): void {
  writeFiles(home, {
    '.ssh/known_hosts': `[127.0.0.1]:${port} ${sshd.hostKey.publicKey}\n`,
    '.ssh/config': `Host gate\n${lines}
      Host gate
        HostName 127.0.0.1
        Port ${port}
        ControlPath ${home}/%C
      Host *
        UserKnownHostsFile ${home}/.ssh/known_hosts\n`,
  });
}

/** Logs in with the real `ssh -M`, by the ssh_config in `home`, with a key that only it is given. */
export async function startControlMaster(
  ssh: string,
  home: string,
  sshd: Sshd,
  args = ['gate'],
): Promise<ControlMaster> {
  const options = ['-F', join(home, '.ssh/config'), '-i', sshd.key.file, '-o', 'BatchMode=yes', ...args];
  const env = { PATH: process.env.PATH, HOME: home };
  const [, socket = ''] = /^controlpath (.*)$/m.exec(await output([ssh, '-G', ...options], { env })) ?? [];
  const child = new Child([ssh, '-MN', ...options], { env });
  await child.until('the master listened', () => existsSync(socket));
  return { child, socket };
}
