import { type Sshd, type SshdOptions, startSshd } from './sshd.ts';

/** A bastion, and another server that lets the same user in and can take its address. */
export interface ContestedBastion {
  real: Sshd;
  impostor: Sshd;
  /** They pin no key. */
  settings: Omit<Sshd['settings'], 'host_key'>;
  answerWith(server: 'real' | 'impostor'): Promise<void>;
}

export async function startContestedBastion(options: SshdOptions = {}): Promise<ContestedBastion> {
  const impostor = await startSshd(options);
  await impostor.stop();
  const real = await startSshd({ ...options, port: impostor.port, key: impostor.key });
  const servers = { real, impostor };
  let current: keyof typeof servers = 'real';
  const { hostname, port, username, private_key_file } = real.settings;
  return {
    ...servers,
    settings: { hostname, port, username, private_key_file },
    async answerWith(server) {
      if (server === current) return;
      await servers[current].stop();
      await servers[(current = server)].start();
    },
  };
}
