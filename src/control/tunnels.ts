import { setTimeout as sleep } from 'node:timers/promises';
import type { HostKeys } from '../model/host-keys.ts';
import { isCommand, type Owner } from '../model/lease.ts';
import type { Table } from '../model/ports/table.ts';
import { type ClaimRefusal, firstChoiceTaken, portHeld } from '../model/ports/wording.ts';
import { JumphostError, type Problem } from '../model/problem.ts';
import type { Route } from '../model/route.ts';
import { attach } from './attach.ts';
import { type Ledger, leasesIn, readLedgers, runIn } from './ledger.ts';
import type { LeaseFilter } from './ledger-format.ts';
import type { OpenRequest, OpenResult, RequestOf } from './messages.ts';
import { describePortHolder } from './port-holder.ts';
import { runtimeFolder } from './runtime-folder.ts';
import type { SidecarFiles } from './sidecar-files.ts';
import { ask, askAll, type AskOptions } from './sidecars.ts';

const PORT_RETRY_MS = 100;
const MOST_SIDECAR_LOSSES = 3;

/** The error of a tunnel that did not get its port, with the rule that decided so. */
export class PortRefused extends JumphostError {
  readonly rule: ClaimRefusal['rule'];

  constructor(problem: Problem, rule: ClaimRefusal['rule']) {
    super(problem);
    this.rule = rule;
  }
}

async function openInSidecar(
  route: Route | null,
  request: OpenRequest,
  options: AskOptions,
): Promise<OpenResult> {
  // Before it is ready, the tunnel may wait for one that it replaces to deliver what it has taken.
  const workMs = (request.readiness?.timeoutMs ?? 0) + (route?.connectTimeoutMs ?? 0);
  const attendsFor = request.readiness && request.lease.owner;
  let sidecar: SidecarFiles | undefined;
  for (let losses = 1; ; losses++) {
    sidecar = await attach(route, request.lease.owner, options, sidecar);
    const result = await ask(sidecar, 'open', request, { ...options, workMs, attendsFor });
    if (result) return result;
    if (losses === MOST_SIDECAR_LOSSES) {
      throw new JumphostError({
        code: 'sidecar-failed',
        cause: `The sidecar ended while it opened the tunnel, ${losses} times.`,
        remedy: `See its log, ${sidecar.logFile}.`,
      });
    }
  }
}

/**
 * Opens a tunnel, or joins an equal one, and returns its port. A fixed port that another run or program holds is
 * awaited for up to `portWaitMs`. A null route only reserves the port.
 */
export async function openTunnel(
  route: Route | null,
  request: OpenRequest,
  options: AskOptions & { readonly portWaitMs: number; readonly sawKeys?: (keys: HostKeys) => void },
): Promise<number> {
  const { lease, spec, listenAddress } = request;
  const deadline = performance.now() + options.portWaitMs;
  for (;;) {
    const result = await openInSidecar(route, request, options);
    if ('port' in result) {
      const { port, missed, unready, hostKeys } = result;
      if (hostKeys) options.sawKeys?.(hostKeys);
      // Nothing keeps a command's address for a later run.
      if (missed && !isCommand(lease)) {
        const heldBy = missed.heldBy ?? (await describePortHolder(missed.port));
        options.warn?.(
          firstChoiceTaken({ lease, spec, listenAddress: { ...listenAddress, port } }, missed.port, heldBy),
        );
      }
      if (unready) options.warn?.(unready);
      return port;
    }
    if (listenAddress.port === undefined) throw new Error('A sidecar refused a port that it was to choose.');
    if (!result.mayWait || performance.now() >= deadline) {
      const refusal = { ...result, heldBy: result.heldBy ?? (await describePortHolder(listenAddress.port)) };
      throw new PortRefused(
        portHeld({ ...listenAddress, port: listenAddress.port }, refusal, options.portWaitMs),
        result.rule,
      );
    }
    await sleep(PORT_RETRY_MS, undefined, { signal: options.signal });
  }
}

export async function leasesOfRun(owner: Owner, isWanted: LeaseFilter): Promise<Table> {
  const ledgers = await readLedgers(runtimeFolder());
  return ledgers.flatMap((ledger) => leasesIn(ledger, owner, isWanted));
}

/** A block's id does not name its route, so the ledgers say whom to ask. Resolves to whether all of them answered. */
export async function tellSidecarsOfBlock<Name extends 'close' | 'idle' | 'mark'>(
  operation: Name,
  request: RequestOf<Name>,
  options: AskOptions,
): Promise<boolean> {
  const holders = (await readLedgers(runtimeFolder())).filter(
    (ledger) =>
      ledger.health === 'running' &&
      leasesIn(ledger, request.owner, ({ lease }) => lease.blockId === request.blockId).length > 0,
  );
  // A closing tunnel delivers for as long as that makes progress.
  const answers = await Promise.allSettled(
    holders.map(({ files }) => ask(files, operation, request, { workMs: Infinity, ...options })),
  );
  options.signal?.throwIfAborted();
  return answers.every((answer) => answer.status === 'fulfilled' && answer.value !== undefined);
}

/** Passes to `options.warn` what went wrong in the run's sidecars since they were last asked. */
export async function collectWarnings(
  owner: Owner,
  options: AskOptions,
  ledgers?: readonly Ledger[],
): Promise<void> {
  const waiting = (ledgers ?? (await readLedgers(runtimeFolder()))).filter(
    (ledger) => ledger.health === 'running' && runIn(ledger, owner)?.hasWarnings,
  );
  await askAll(
    waiting.map(({ files }) => files),
    'warnings',
    { owner },
    options,
  );
}
