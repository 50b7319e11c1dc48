// The apply of a saved plan tries its logins first, since a plan that is half applied cannot be applied again.
import { isFirstOfRun } from '../../control/once-per-run.ts';
import { tryRoute } from '../../control/trial.ts';
import { routeForTunnel } from '../../legs/direct/spec.ts';
import { whatDependentsSee } from '../../model/consequences.ts';
import type { HostKeys } from '../../model/host-keys.ts';
import { JumphostError, type Problem } from '../../model/problem.ts';
import type { Route } from '../../model/route.ts';
import type { Trial, TrialTerms } from '../../model/trial.ts';
import type { Diagnostic } from '../../plugin/diagnostic.ts';
import type { Call } from '../../plugin/provider.ts';
import type { ProviderContext } from '../context.ts';
import { diagnosticOf } from '../diagnostics.ts';
import { withPlannedKeys } from '../host-keys.ts';
import { resolvePlannedRoute } from './planned-route.ts';
import type { Resumable } from './resumables.ts';
import type { SavedPlan } from './saved-plan.ts';
import { changeOf, planMayRepair, needOf, sawKeys } from './impact.ts';

const MOST_NAMED = 5;
const STOPPED = 'The apply was stopped before it changed anything.';

/** Why a tunnel will not work. */
export interface RouteFailure {
  readonly tunnels: readonly Resumable[];
  readonly problem: Problem;
}

/** A route that the plan replaces is not tried: its login would be a second one, and the apply reports on the new. */
function keepsItsRoute({ saved }: Resumable, plan: SavedPlan): boolean {
  const change = changeOf(saved, plan);
  return !change || change.action === 'delete' || Boolean(change.planned && change.record);
}

/** Undefined if the run has tried this route already, so that nobody is asked for a second code. */
async function tryOnce(
  context: ProviderContext,
  route: Route,
  terms: Omit<TrialTerms, 'timeoutMs'>,
  signal: AbortSignal,
): Promise<Trial | undefined> {
  const owner = await context.owner();
  if (!(await isFirstOfRun(route, owner, 'trial', signal))) return undefined;
  const keyMemory = await withPlannedKeys(context, terms.keyMemory, route);
  return tryRoute(route, owner, { ...terms, keyMemory, timeoutMs: route.connectTimeoutMs }, signal);
}

/** A tunnel that the plan makes or changes opens only in the middle of the apply, which is too late to find an impostor. */
export async function checkKeysOfNewRoutes(
  context: ProviderContext,
  plan: SavedPlan,
  signal: AbortSignal,
): Promise<void> {
  const tried = new Set<Route>();
  for (const change of plan.changes) {
    const { address, action, sawKeys } = change;
    const route = action !== 'none' && sawKeys ? await resolvePlannedRoute(context, change, signal) : null;
    if (!route || tried.has(route)) continue;
    tried.add(route);
    const terms = { targets: [], keyMemory: { keys: {}, keepsNewKeys: true } };
    const problem = (await tryOnce(context, route, terms, signal))?.login;
    if (problem?.code !== 'host-key-changed') continue;
    const remedy = `${problem.remedy}\n\n${STOPPED}`;
    throw new JumphostError({ ...problem, cause: `${address}: ${problem.cause}`, remedy });
  }
}

async function failuresOn(
  context: ProviderContext,
  route: Route,
  tunnels: readonly Resumable[],
  signal: AbortSignal,
): Promise<RouteFailure[]> {
  const checked = tunnels.flatMap((tunnel) => {
    const { spec, checkTarget } = tunnel.options.request;
    if (spec.kind !== 'forward') return [];
    return [{ tunnel, target: { ...spec.target, leaveAlone: !(checkTarget && tunnel.options.isConfirmed) } }];
  });
  const targets = checked.map(({ target }) => target);
  const keys = Object.assign({}, ...tunnels.map(({ saved }) => saved.privateData.hostKeys)) as HostKeys;
  const keepsNewKeys = tunnels.some(({ saved }) => !saved.isDataSource);
  const trial = await tryOnce(context, route, { targets, keyMemory: { keys, keepsNewKeys } }, signal);
  if (trial?.login) return [{ tunnels, problem: trial.login }];
  return checked.flatMap(({ tunnel }, index) => {
    const problem = trial?.targets[index];
    return problem ? [{ tunnels: [tunnel], problem }] : [];
  });
}

/** One login for each route. The tunnels are open by now, so their routes resolve. */
export async function tryRoutes(
  context: ProviderContext,
  plan: SavedPlan,
  tunnels: readonly Resumable[],
  signal: AbortSignal,
): Promise<RouteFailure[]> {
  const byRoute = new Map<string, { route: Route; tunnels: Resumable[] }>();
  for (const tunnel of tunnels) {
    const { bastion, request } = tunnel.options;
    if (!bastion || !keepsItsRoute(tunnel, plan)) continue;
    const route = routeForTunnel(await context.route(bastion, signal), request.spec);
    const key = JSON.stringify(route);
    const group = byRoute.get(key) ?? { route, tunnels: [] };
    group.tunnels.push(tunnel);
    byRoute.set(key, group);
  }
  const failures = [...byRoute.values()].map((group) =>
    failuresOn(context, group.route, group.tunnels, signal),
  );
  return (await Promise.all(failures)).flat();
}

function diagnosticFor(
  severity: Diagnostic['severity'],
  { tunnels, problem }: RouteFailure,
  advice: string,
): Diagnostic {
  const named = tunnels.slice(0, MOST_NAMED);
  const others = tunnels.length > named.length ? ` and ${tunnels.length - named.length} more` : '';
  const consequences = named.map(({ options: { request } }) => {
    const onBastion = request.listensOnBastion ? 'the bastion' : undefined;
    return whatDependentsSee(
      { host: request.listenHost, port: request.listenPort ?? 0, onBastion },
      request.spec,
    );
  });
  const cause = `${named.map(({ saved }) => saved.address).join(', ')}${others}: ${problem.cause}`;
  const worded = {
    ...problem,
    cause: severity === 'error' ? cause : `${cause}\n\n${consequences.join('\n')}`,
    remedy: [problem.remedy, advice].filter(Boolean).join('\n\n'),
  };
  return { ...diagnosticOf(severity, worded, tunnels[0]?.options.bastion ?? undefined), path: undefined };
}

/** An error if the apply needs the tunnel and cannot mend it, and otherwise a warning. */
export function reportFailures(
  failures: readonly RouteFailure[],
  plan: SavedPlan,
  { hasBegun, cannotWarn = false }: { readonly hasBegun: boolean; readonly cannotWarn?: boolean },
  call: Call,
): void {
  const previous = failures.length > 0 ? plan.previousTunnels() : [];
  for (const failure of failures) {
    const { tunnels, problem } = failure;
    const isDoomed = ({ saved, options }: Resumable): boolean => {
      // The bastion had the right key when the plan was made, so the plan cannot be what mends this.
      if (problem.code === 'host-key-changed' && sawKeys(saved, plan)) return true;
      // A bastion may come back in time. But where no warning would show, a dependent would fail with no cause named.
      const mayPass = problem.transient && !(cannotWarn && problem.stage !== 'forward');
      if (mayPass || options.bastion?.settings.retry_login) return false;
      const need = needOf(saved, plan);
      // No secret of this job's can mend that, so a mere guess at the need must not bar the plan for good.
      const isNeeded = problem.code === 'may-not-resume' ? need === 'linked' : need !== 'unlinked';
      return isNeeded && !planMayRepair(saved, plan, previous);
    };
    if (!tunnels.some(isDoomed)) call.report(diagnosticFor('warning', failure, ''));
    else call.report(diagnosticFor('error', failure, hasBegun ? '' : adviceOnStop(problem)));
  }
}

function adviceOnStop({ code }: Problem): string {
  if (code === 'may-not-resume' || code === 'host-key-changed') return STOPPED;
  return (
    `${STOPPED} The same plan applies once this is put right. If the plan itself is what puts it right, ` +
    'set `retry_login = true` and plan again.'
  );
}
