import { setImmediate as nextTurn } from 'node:timers/promises';
import { readLedgers } from '../control/ledger.ts';
import { recoverTunnels } from '../control/recovery.ts';
import { runtimeFolder } from '../control/runtime-folder.ts';
import { collectWarnings } from '../control/tunnels.ts';
import { routesForTunnels } from '../legs/direct/spec.ts';
import type { Owner } from '../model/lease.ts';
import type { Problem } from '../model/problem.ts';
import type { Route } from '../model/route.ts';
import type { Call } from '../plugin/provider.ts';
import { Serial } from '../system/serial.ts';
import type { ProviderContext } from './context.ts';
import { diagnosticOf } from './diagnostics.ts';

/** Parallel calls wait for one another, so that none returns before the tunnels are back. */
const looks = new Serial();
/** It has yet to look at anything, and so serves each call that arrives until it does. */
let nextLook: Promise<void> | undefined;

/**
 * Reports what has gone wrong in the run's sidecars since they were last asked, and reopens the tunnels of one that
 * was killed. Only for calls whose warnings Terraform shows.
 */
export async function recoverAndReport(context: ProviderContext, call: Call): Promise<void> {
  const owner = await context.owner();
  await (nextLook ??= looks.run(async () => {
    await nextTurn();
    nextLook = undefined;
    await lookAtSidecars(context, owner, call);
  }));
}

async function lookAtSidecars(context: ProviderContext, owner: Owner, call: Call): Promise<void> {
  const options = {
    signal: call.signal,
    warn: (problem: Problem): void => call.report(diagnosticOf('warning', problem)),
  };
  const routes = async (): Promise<Route[]> =>
    (await context.knownRoutes(call.signal)).flatMap(routesForTunnels);
  try {
    const ledgers = await readLedgers(runtimeFolder());
    await recoverTunnels(ledgers, owner, routes, options);
    await collectWarnings(owner, options, ledgers);
  } catch {
    // An unusable runtime folder is reported when a tunnel needs it.
  }
}
