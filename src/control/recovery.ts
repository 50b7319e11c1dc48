// A killed sidecar is brought back by its keeper. Where there is none, as on Windows, or where that was killed too, the
// ledger tells the run's next call what was lost.
import type { Owner } from '../model/lease.ts';
import { isSuperseded, type Table } from '../model/ports/table.ts';
import { sidecarEnded } from '../model/ports/wording.ts';
import { type Problem, problemOf } from '../model/problem.ts';
import { describeRoute, type Route } from '../model/route.ts';
import { loginPartOf } from '../model/route-sharing.ts';
import { appendToJournal } from './journal.ts';
import { type Ledger, leasesIn, readLedgers } from './ledger.ts';
import { LEDGER_KEYS, routeMarkOf } from './ledger-format.ts';
import type { AskOptions } from './sidecars.ts';
import { openTunnel } from './tunnels.ts';

function note({ files }: Ledger, keys: readonly string[]): void {
  try {
    appendToJournal(
      files.ledger,
      keys.map((key) => [key, true]),
    );
  } catch {
    // The worst that follows is a second warning.
  }
}

/** Several plugins of a run may find the ledger at once. The first to sign it reports. */
async function isFirstToReport(ledger: Ledger, owner: Owner): Promise<boolean> {
  const signatureIn = (keys: readonly string[] = []): string | undefined =>
    keys.find((key) => key.startsWith(LEDGER_KEYS.reported(owner, '')));
  if (signatureIn(ledger.keys)) return false;
  const own = LEDGER_KEYS.reported(owner, process.pid);
  note(ledger, [own]);
  const signed = (await readLedgers(ledger.files.folder)).find(
    ({ files }) => files.name === ledger.files.name,
  );
  return (signatureIn(signed?.keys) ?? own) === own;
}

/** Returns the problem of the first tunnel that did not open. */
async function reopen(
  ledger: Ledger,
  leases: Table,
  route: Route | null,
  options: AskOptions,
): Promise<Problem | undefined> {
  let problem: Problem | undefined;
  for (const { id, lease, spec, listenAddress, isReservation } of leases) {
    // No connection would start the dial of a tunnel that listens on the bastion.
    const readiness =
      route && listenAddress.onBastion !== undefined
        ? { timeoutMs: route.connectTimeoutMs, checkTarget: false, required: true }
        : undefined;
    try {
      await openTunnel(
        route,
        { lease, spec, listenAddress, isReservation, readiness, reopens: ledger.files.name },
        { ...options, portWaitMs: 0 },
      );
      note(ledger, [LEDGER_KEYS.reopened(lease.owner, id)]);
    } catch (error) {
      problem ??= problemOf(error);
    }
  }
  return problem;
}

/**
 * Says once that a sidecar of the run has ended, and reopens its tunnels if one of `routes` is theirs. A ledger
 * holds no route, since that has secrets.
 */
export async function recoverTunnels(
  ledgers: readonly Ledger[],
  owner: Owner,
  routes: () => Promise<readonly Route[]>,
  options: AskOptions,
): Promise<void> {
  for (const ledger of ledgers) {
    if (ledger.health !== 'gone') continue;
    const leases = leasesIn(ledger, owner);
    if (leases.length === 0) continue;
    const { head, files } = ledger;
    const isFirst = await isFirstToReport(ledger, owner);
    const isTheirs = (one: Route): boolean =>
      describeRoute(one) === head.route && routeMarkOf(loginPartOf(one), files.name) === head.routeMark;
    const route = head.route === null ? null : (await routes()).find(isTheirs);
    let outcome = 'A later call that has the same route will reopen them.';
    if (route !== undefined) {
      const table = ledgers.flatMap((one) => leasesIn(one, owner));
      const current = leases.filter((lost) => !isSuperseded(lost, table));
      const problem = await reopen(ledger, current, route, options);
      outcome = problem ? `Not all could be reopened: ${problem.cause}` : 'The same ports are open again.';
    }
    if (isFirst)
      options.warn?.(sidecarEnded({ pid: head.process.pid, logFile: files.logFile }, leases, outcome));
  }
}
