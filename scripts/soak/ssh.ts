import type { FaultProxy } from '../../test/support/fault-proxy.ts';
import { behindProxy, holdTunnels } from '../../test/support/held-tunnels.ts';
import type { Key } from '../../test/support/keys.ts';
import { type Sshd, startSshd } from '../../test/support/sshd.ts';
import { waitFor } from '../../test/support/wait.ts';
import type { Fault, StartSoakRig } from './rig.ts';

interface FaultyHop {
  readonly sshd: Sshd;
  readonly proxy: FaultProxy;
  readonly settings: Sshd['settings'];
}

/** `until` resolves once the sidecar has got that far. */
type Injection = (hop: FaultyHop, until: () => Promise<void>) => Promise<void> | void;

/** Each ends the SSH connection, and returns with the hop in working order. `until` waits for a redial. */
const FAULTS: Record<string, Injection> = {
  reset: ({ proxy }) => proxy.reset(),
  close: ({ proxy }) => proxy.end(),
  'corrupt packet': ({ proxy }) => proxy.corrupt(),
  'killed sshd': ({ sshd }) => sshd.dropSessions(),
  async 'restarted sshd'({ sshd }) {
    await sshd.stop();
    await sshd.start();
  },
  async 'refused redial'({ proxy }, redialled) {
    proxy.admit('reset');
    proxy.reset();
    await redialled();
    proxy.admit('pass');
  },
  async silence({ proxy }, redialled) {
    proxy.freeze();
    await redialled();
    proxy.releaseFrozen();
  },
  async 'frozen sshd'({ sshd }, redialled) {
    sshd.freeze();
    await redialled();
    sshd.thaw();
  },
};

/** Each takes the bastion in use away until a connection has worked, which so went through the other. */
const LOSSES: Record<string, Injection> = {
  async 'lost bastion'({ sshd }, worked) {
    await sshd.stop();
    await worked();
    await sshd.start();
  },
  async 'silent bastion'({ proxy }, worked) {
    proxy.admit('hold');
    proxy.reset();
    await worked();
    proxy.admit('pass');
  },
};

async function startHop(key?: Key): Promise<FaultyHop> {
  // A low limit adds frequent rekeying to the faults.
  const sshd = await startSshd({ key, config: ['RekeyLimit 8M'] });
  return { sshd, ...(await behindProxy(sshd)) };
}

/** A jump host, and behind it a bastion with a fallback. */
export const sshRig: StartSoakRig = async (target) => {
  const [jump, bastion] = [await startHop(), await startHop()];
  const fallback = await startHop(bastion.sshd.key);
  const settings = {
    ...bastion.settings,
    via: [jump.settings],
    fallback_hostnames: [`127.0.0.1:${fallback.proxy.port}`],
    host_key: `${bastion.settings.host_key}\n${fallback.settings.host_key}`,
    // On the lopsided link, the answers to the sender's probes are over 2 s apart.
    keepalive_interval: '1500ms',
    connect_timeout: '1m',
  };
  const held = await holdTunnels(settings, { target });
  const inUse = (): FaultyHop =>
    held
      .log()
      .match(/Connected to .*/g)
      ?.at(-1)
      ?.includes(`:${fallback.proxy.port} `)
      ? fallback
      : bastion;

  const faultAt = (hop: FaultyHop, name: string, injection: Injection): Fault => ({
    name,
    async inject(probe) {
      // Every dial begins at the jump host.
      const dials = jump.proxy.accepted;
      const redialled = async (): Promise<void> => {
        await waitFor(`a redial after: ${name}`, () => jump.proxy.accepted > dials);
      };
      const worked = (): Promise<void> => redialled().then(probe);
      await injection(hop, name in LOSSES ? worked : redialled);
      await worked();
    },
  });
  return {
    held,
    carriesHalfClose: true,
    link: jump.proxy,
    slowsOnlyNewLogins: true,
    nextFault(random) {
      const [name, injection] = random.pick(Object.entries({ ...FAULTS, ...LOSSES }));
      return faultAt(name in LOSSES ? inUse() : random.pick([jump, inUse()]), name, injection);
    },
  };
};
