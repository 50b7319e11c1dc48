// A sidecar can be killed in the middle of a run. Its ledger then tells the run's next call what was lost.
import type { Owner } from '../model/lease.ts';
import { destinationOf } from '../model/ports/destination.ts';
import { describeTunnel } from '../model/ports/wording.ts';
import { type Problem, problemOf } from '../model/problem.ts';
import type { Route } from '../model/route.ts';
import { appendToJournal } from './journal.ts';
import { type Ledger, LEDGER_KEYS, type LedgerRow, readLedgers, rowsOfRun } from './ledger.ts';
import type { AskOptions } from './sidecars.ts';
import { openTunnel } from './tunnels.ts';

const MOST_NAMED = 5;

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

function inWords(rows: readonly LedgerRow[]): string {
  const tunnels = [...new Set(rows.map(describeTunnel))];
  const more = tunnels.length > MOST_NAMED ? [`and ${tunnels.length - MOST_NAMED} more`] : [];
  return `the ${tunnels.length === 1 ? 'tunnel' : 'tunnels'} ${[...tunnels.slice(0, MOST_NAMED), ...more].join('; ')}`;
}

function sidecarEnded({ head, files }: Ledger, rows: readonly LedgerRow[], outcome: string): Problem {
  return {
    code: 'sidecar-failed',
    cause:
      `The sidecar with PID ${head.process.pid} was ended in the middle of this run, and with it ${inWords(rows)}. ` +
      `Dependents that were connected, or tried to connect, saw "connection refused", "connection reset" or "EOF". ${outcome}`,
    remedy:
      'If a dependent failed, run again. Find out what ended the sidecar, such as a lack of memory or the clean-up ' +
      `of another job. Its log is ${files.logFile}.`,
  };
}

/** Returns the problem of the first tunnel that did not open. */
async function reopen(
  ledger: Ledger,
  rows: readonly LedgerRow[],
  route: Route | null,
  options: AskOptions,
): Promise<Problem | undefined> {
  let problem: Problem | undefined;
  for (const { id, lease, spec, place } of rows) {
    // No connection would start the dial of a tunnel that listens on the bastion.
    const readiness =
      route && place.bastion !== undefined
        ? { timeoutMs: route.connectTimeoutMs, checkTarget: false, required: true }
        : undefined;
    try {
      await openTunnel(
        route,
        { lease, spec, place, readiness, planFollows: true },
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
    const rows = rowsOfRun(ledger, owner);
    if (rows.length === 0) continue;
    const { destination } = ledger.head;
    const isFirst = await isFirstToReport(ledger, owner);
    const route =
      destination && (await routes()).find((one) => destinationOf(one).exact === destination.exact);
    let outcome = 'A later call that has the same route will reopen them.';
    if (route !== undefined) {
      const problem = await reopen(ledger, rows, route, options);
      outcome = problem ? `Not all could be reopened: ${problem.cause}` : 'The same ports are open again.';
    }
    if (isFirst) options.warn?.(sidecarEnded(ledger, rows, outcome));
  }
}
