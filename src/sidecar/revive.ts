// A keeper that has become the sidecar goes on where the killed one was.
import { Socket } from 'node:net';
import { headOf, leasesOf, type LedgerEntries } from '../control/ledger-format.ts';
import { isSameOwner } from '../model/lease.ts';
import { sidecarEnded } from '../model/ports/wording.ts';
import { problemOf } from '../model/problem.ts';
import type { KeptState } from './keeper.ts';
import type { Sidecar } from './sidecar.ts';

export async function revive(sidecar: Sidecar, keptState: KeptState, ledger: LedgerEntries): Promise<void> {
  const { route, runs, store, tunnels, listeners, reporter } = sidecar;
  const head = headOf(ledger);
  sidecar.keptLogin.terms = keptState.keeping;
  // Others take the ledger's first new edition for the whole, so nothing is published before this is done.
  if (head?.handoff) await sidecar.dispatcher.listenForHandoffs();
  for (const { owner } of head?.runs ?? []) runs.admit(owner);
  for (const granted of leasesOf(ledger)) tunnels.findOrOpen(store.add(granted));
  for (const { listenAddress, servers } of keptState.listeners) listeners.inherit(listenAddress, servers);
  store.publish();

  await runs.reap();
  // No connection would start the dial of a tunnel that listens on the bastion.
  for (const tunnel of tunnels.all.filter(({ listenAddress }) => listenAddress.onBastion !== undefined)) {
    tunnel.behaviour
      .ready({ timeoutMs: route?.connectTimeoutMs ?? 0 }, false)
      .catch((error: unknown) => reporter.failed(tunnels.leasesOf(tunnel), problemOf(error)));
  }

  const ofOthers = (await store.peers()).flatMap((peer) =>
    peer.leases(({ listenAddress }) => listeners.at(listenAddress) !== undefined),
  );
  const affected = [...store.all, ...ofOthers];
  const killed = { pid: head?.process.pid ?? 0, logFile: sidecar.status().logFile };
  for (const held of new Map(affected.map((one) => [one.lease.owner.pid, one])).values()) {
    const ofRun = affected.filter(({ lease }) => isSameOwner(lease.owner, held.lease.owner));
    await reporter.announceTo(
      held,
      sidecarEnded(killed, ofRun, 'The ports stayed bound, and the tunnels are back.'),
    );
  }
  // Only now, since a run may end as soon as its client is reset.
  for (const descriptor of keptState.connections)
    new Socket({ fd: descriptor }).on('error', () => undefined).resetAndDestroy();
  sidecar.sharing.watch();
  sidecar.idleWatch.check();
}
