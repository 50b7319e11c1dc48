import { leasesOfRun } from '../../control/tunnels.ts';
import { withConsequences } from '../../model/consequences.ts';
import { isLeaving } from '../../model/ports/lease-state.ts';
import { JumphostError, type Problem, problemOf } from '../../model/problem.ts';
import type { Call } from '../../plugin/provider.ts';
import type { Bastion } from '../../settings/bastion.ts';
import type { ProviderContext } from '../context.ts';
import { diagnose, diagnosticOf, ScopedError } from '../diagnostics.ts';
import type { TunnelKind } from '../kinds/kind.ts';
import { openFromState, type RecordedTunnel } from '../open.ts';
import type { PrivateData } from '../resume/private-data.ts';
import { type ResumeRecord, settingsFromRecord } from '../resume/record.ts';
import { successorAmong } from '../saved-plan/succession.ts';
import { missingSecretsOf, secretNotStored } from '../secrets.ts';
import type { TunnelValues } from '../tunnel-values.ts';

/** Whether the tunnel's configuration is yet to be planned, or has been, and so has the last word on its port. */
async function configurationDecides(context: ProviderContext): Promise<boolean> {
  const { command } = await context.owner();
  if (!command || command.skipsConfiguration || !['plan', 'apply'].includes(command.name)) return false;
  return (await context.savedPlan())?.problem === undefined;
}

/** The provider block as it is now, or the tunnel's own settings as the state has them. */
export function bastionOfState(
  context: ProviderContext,
  kind: TunnelKind,
  state: TunnelValues,
): Bastion | undefined {
  const bastion = context.bastionOf(kind, state);
  return bastion?.source === 'bastion' ? { ...bastion, from: 'the state' } : bastion;
}

/** The settings as they are now, else as they were recorded, else nothing. */
export async function usableBastion(
  context: ProviderContext,
  kind: TunnelKind,
  state: TunnelValues,
  record: ResumeRecord | undefined,
  signal: AbortSignal,
): Promise<Bastion | null> {
  const recorded = record && settingsFromRecord(record, context.configured?.settings);
  const fallback: Bastion | undefined = recorded && {
    settings: recorded,
    source: 'provider',
    lastLeg: kind.lastLeg,
    from: 'the state',
  };
  for (const bastion of [bastionOfState(context, kind, state), fallback]) {
    // The block may have been removed along with the tunnel, and then names no bastion.
    if (bastion && (await context.route(bastion, signal).catch(() => undefined))) return bastion;
  }
  return null;
}

/** Says why `usableBastion` found none, so that the dependents' failures have an explanation. */
async function warnOfNoBastion(
  context: ProviderContext,
  kind: TunnelKind,
  state: TunnelValues,
  call: Call,
): Promise<void> {
  const current = bastionOfState(context, kind, state);
  const missing = missingSecretsOf(state);
  const unknown: Problem =
    missing.length > 0
      ? secretNotStored(
          missing,
          'Nor does the configuration have it before the apply, so for now the port leads nowhere.',
        )
      : {
          code: 'unknown-settings',
          cause: 'The way to the bastion is known only after apply, so for now the port leads nowhere.',
          remedy: 'That does no harm unless a dependent is read while planning.',
        };
  const problem = current
    ? await context.route(current, call.signal).then(() => undefined, problemOf)
    : unknown;
  const { listenHost: host, listenPort: port, listensOnBastion, spec } = kind.request(state);
  if (!problem || port === null) return;
  const listenAddress = { host, port, onBastion: listensOnBastion ? 'the bastion' : undefined };
  call.report(diagnosticOf('warning', withConsequences(problem, listenAddress, spec), current));
}

export async function successorInSavedPlan(
  context: ProviderContext,
  id: string,
): Promise<PrivateData | undefined> {
  return successorAmong((await context.savedPlan())?.changes ?? [], id);
}

export interface FromState extends Pick<
  RecordedTunnel,
  'bastion' | 'until' | 'state' | 'predecessors' | 'keyMemory'
> {
  /** The plan keeps or removes the tunnel, so a port that another run or program holds is an error. */
  readonly strict?: boolean;
}

/** Opens a resource's tunnel as its values in the state describe it, unless they disable it. */
export async function openRecorded(
  context: ProviderContext,
  kind: TunnelKind,
  values: TunnelValues,
  { strict, ...how }: FromState,
  call: Call,
): Promise<void> {
  if (values.enabled === false || values.id === null) return;
  if (!how.bastion && how.until === 'tried') await warnOfNoBastion(context, kind, values, call);
  const tunnel = { ...how, request: kind.request(values), name: values.name, blockId: values.id };
  const state = (await successorInSavedPlan(context, values.id))?.planned ? 'replaced' : how.state;
  // Failing on a held port here would also block the plan that moves the tunnel to another.
  const lenient = !strict && (await configurationDecides(context));
  try {
    await openFromState(context, { ...tunnel, state, portWaitMs: lenient ? 0 : undefined }, call);
  } catch (error) {
    const problem = heldPortProblem(error);
    if (!lenient || !problem || isOwnRunsDoing(problem)) throw error;
    if (how.until === 'tried' || isLeaving(how.state))
      call.report({ ...diagnose(error), severity: 'warning' });
  }
}

/** A block of this run holds the port for another tunnel, and will not let go. */
function isOwnRunsDoing({ code, transient }: Problem): boolean {
  return code === 'port-held' && !transient;
}

/**
 * A refresh does not see the configuration, which may have disabled the tunnel. So where a plan follows, the
 * login is left to that. A tunnel that listens on the bastion cannot be opened without one.
 */
export async function openBeforePlan(
  context: ProviderContext,
  kind: TunnelKind,
  state: TunnelValues,
  how: Pick<FromState, 'bastion' | 'until' | 'predecessors' | 'keyMemory'>,
  call: Call,
): Promise<void> {
  // Without its secrets the tunnel can only wait for its plan. A destroy makes one too, as it refreshes.
  const planFollows = missingSecretsOf(state).length > 0 || (await configurationDecides(context));
  if (planFollows && kind.request(state).listensOnBastion) return;
  await openRecorded(
    context,
    kind,
    state,
    { ...how, state: 'recorded', until: planFollows ? 'listening' : how.until },
    call,
  );
}

/** The plan of a removal is not shown the configuration. The refresh of a destroy is, and has then opened the tunnel. */
async function refuseRemovalWithoutSecrets(context: ProviderContext, state: TunnelValues): Promise<void> {
  const missing = missingSecretsOf(state);
  if (missing.length === 0 || state.enabled === false) return;
  const leases = await leasesOfRun(await context.owner(), ({ lease }) => lease.blockId === state.id);
  if (leases.some(({ isReservation }) => !isReservation)) return;
  const problem = secretNotStored(
    missing,
    'So the dependents that are deleted along with it could not be reached.',
  );
  throw new JumphostError({
    ...problem,
    remedy:
      'Destroy without `-refresh=false`. To remove only the tunnel, first apply it with `enabled = false`, or forget it ' +
      `with \`terraform state rm\`.\n\nOr change where the secret comes from, and apply that first. ${problem.remedy}`,
  });
}

/**
 * A refresh only warns of a held port, and leaves the last word to the plan. The plan of a removal has to fail
 * too, since the dependents that go with the tunnel are deleted through its port.
 */
export async function keepPortForRemoval(
  context: ProviderContext,
  kind: TunnelKind,
  state: TunnelValues,
  { record, predecessors, hostKeys: keys }: PrivateData,
  call: Call,
): Promise<void> {
  await refuseRemovalWithoutSecrets(context, state);
  if (!(await configurationDecides(context))) return;
  const bastion = await usableBastion(context, kind, state, record, call.signal);
  try {
    await openRecorded(
      context,
      kind,
      state,
      { bastion, predecessors, keyMemory: { keys }, state: 'leaving', until: 'tried', strict: true },
      call,
    );
  } catch (error) {
    const problem = heldPortProblem(error);
    if (!problem || isOwnRunsDoing(problem)) throw error;
    throw new JumphostError({
      ...problem,
      remedy:
        'Dependents that are deleted along with the tunnel would connect to that port. Free it, or if there ' +
        'are none, forget the tunnel with `terraform state rm`.',
    });
  }
}

function heldPortProblem(error: unknown): Problem | undefined {
  const problem = error instanceof ScopedError ? problemOf(error.cause) : undefined;
  return problem?.code === 'port-held' || problem?.code === 'cannot-listen' ? problem : undefined;
}
