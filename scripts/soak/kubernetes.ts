import { onCleanUp } from '../../test/support/cleanup.ts';
import { clusterProvider, serviceTunnels, startCluster } from '../../test/support/cluster.ts';
import { FaultProxy } from '../../test/support/fault-proxy.ts';
import { behindProxy, holdConfiguration } from '../../test/support/held-tunnels.ts';
import { startSshd } from '../../test/support/sshd.ts';
import { waitFor } from '../../test/support/wait.ts';
import type { StartSoakRig } from './rig.ts';

/** A service of a cluster behind a bastion. */
export const kubernetesRig: StartSoakRig = async (target) => {
  const cluster = await startCluster();
  await cluster.expose('target', target);
  const api = await FaultProxy.start(cluster.api.port);
  onCleanUp(() => api.close());
  const bastion = await behindProxy(await startSshd());
  const flat = { ...bastion.settings, keepalive_interval: '2s', connect_timeout: '1m' };
  const provider = clusterProvider({ ...cluster.settings, host: `https://127.0.0.1:${api.port}` }, flat);
  const held = await holdConfiguration(provider + serviceTunnels('target'), ['target']);

  const redialled = async (proxy: FaultProxy): Promise<void> => {
    const dials = proxy.accepted;
    await waitFor('a new connection', () => proxy.accepted > dials);
  };
  let pods = 0;
  const faults: Record<string, (probe: () => Promise<void>) => Promise<void> | void> = {
    'reset API connections': () => api.reset(),
    'closed API connections': () => api.end(),
    'corrupt TLS record': () => api.corrupt(),
    async 'silent API connections'(probe) {
      api.freeze();
      // A look-up may be among them, and the next connections wait for it.
      await Promise.race([probe(), new Promise((resolve) => setTimeout(resolve, 1000))]);
      api.releaseFrozen();
    },
    async 'unreachable API server'() {
      api.admit('reset');
      api.reset();
      await redialled(api);
      api.admit('pass');
    },
    async 'restarted kubelet'() {
      await cluster.kubelet.kill();
      await cluster.startKubelet();
    },
    async 'replaced pod'() {
      await cluster.deletePod(`target-${pods}`);
      await cluster.addPod(`target-${++pods}`, { labels: { app: 'target' }, ports: { 8080: target } });
    },
    async 'lost bastion'() {
      bastion.proxy.reset();
      await redialled(bastion.proxy);
    },
  };
  return {
    held,
    carriesHalfClose: false,
    link: bastion.proxy,
    nextFault(random) {
      const [name, inject] = random.pick(Object.entries(faults));
      return {
        name,
        async inject(probe) {
          await inject(probe);
          await probe();
        },
      };
    },
  };
};
