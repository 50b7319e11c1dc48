import { type Problem, problemOf } from '../../model/problem.ts';
import type { Call } from '../../plugin/provider.ts';
import type { ProviderContext } from '../context.ts';
import { diagnose } from '../diagnostics.ts';
import { reopenSaved } from '../open.ts';
import type { Resumable } from './resumables.ts';
import type { SavedPlan } from './saved-plan.ts';
import { changeOf, changesAnythingElse } from './impact.ts';
import { type RouteFailure, tryRoutes } from './try-routes.ts';

/** Terraform shows no address with these diagnostics, so each names its block. */
export function about(address: string, call: Call): Call {
  return {
    signal: call.signal,
    report: (one) => call.report({ ...one, detail: `${address}: ${one.detail}`, path: undefined }),
  };
}

function warningOnly(call: Call): Call {
  return { signal: call.signal, report: (one) => call.report({ ...one, severity: 'warning' }) };
}

/** Whether it opened. If not, the call has the error. */
export async function tryOpening(open: (call: Call) => Promise<void>, call: Call): Promise<boolean> {
  try {
    await open(call);
    return true;
  } catch (error) {
    call.report(diagnose(error));
    return false;
  }
}

/** Why the settings give no route on this machine. */
async function routeProblem(
  context: ProviderContext,
  { options: { bastion } }: Resumable,
  signal: AbortSignal,
): Promise<Problem | undefined> {
  return bastion ? context.route(bastion, signal).then(() => undefined, problemOf) : undefined;
}

/** Opens the tunnels and tries their routes. One with no route keeps its port from other programs. */
export async function reopen(
  context: ProviderContext,
  plan: SavedPlan,
  tunnels: readonly Resumable[],
  call: Call,
): Promise<RouteFailure[]> {
  const failures: RouteFailure[] = [];
  const routed: Resumable[] = [];
  const listenAgain = ({ saved, options, movesAway }: Resumable): Promise<boolean> =>
    tryOpening(
      (named) => reopenSaved(context, options, named),
      about(saved.address, movesAway ? warningOnly(call) : call),
    );
  await Promise.all(
    tunnels.map(async (tunnel) => {
      const { options } = tunnel;
      const problem = await routeProblem(context, tunnel, call.signal);
      if (problem) {
        failures.push({ tunnels: [tunnel], problem });
        await listenAgain({ ...tunnel, options: { ...options, bastion: null } });
      } else if (options.request.listensOnBastion || (await listenAgain(tunnel))) routed.push(tunnel);
    }),
  );
  if (!changesAnythingElse(plan)) return [];

  failures.push(...(await tryRoutes(context, plan, routed, call.signal)));
  // These log in as they open, so they come after the trial, and only where a login may yet succeed.
  const isHopeless = (tunnel: Resumable): boolean =>
    failures.some(({ tunnels: failed, problem }) => !problem.transient && failed.includes(tunnel));
  const onBastion = routed.filter(
    (tunnel) =>
      tunnel.options.request.listensOnBastion &&
      !isHopeless(tunnel) &&
      !changeOf(tunnel.saved, plan)?.disables,
  );
  await Promise.all(onBastion.map(listenAgain));
  return failures;
}
