// What users are told about ports.
import { formatDuration } from '../duration.ts';
import { isCommand } from '../lease.ts';
import type { PortRange } from '../port-choice.ts';
import type { Problem } from '../problem.ts';
import { formatListenAddress, formatSpec, type ListenAddress } from '../tunnel.ts';
import type { RuleName } from './judge.ts';
import type { RefusalReason } from './routing.ts';
import { type HeldLease, isSameRun } from './table.ts';

/** Why a claim did not get its port. */
export interface ClaimRefusal {
  /** `other-program`: something holds the port that is in no table. */
  readonly rule: RuleName | 'other-program';
  /** The holder may let go. */
  readonly mayWait: boolean;
  /** Absent for another program, which the system may be able to name. */
  readonly heldBy?: string;
}

type Named = Pick<HeldLease, 'listenAddress' | 'spec'> & { readonly lease?: { readonly name?: string } };

function nameOf({ lease }: Named): string {
  return lease?.name === undefined ? '' : `${JSON.stringify(lease.name)} `;
}

/** `"db" at 127.0.0.1:20001 to db.internal:5432` */
export function describeTunnel(row: Named): string {
  return `${nameOf(row)}at ${formatListenAddress(row.listenAddress)} to ${formatSpec(row.spec)}`;
}

export function describeHolder(holder: HeldLease, claim: HeldLease, route: string | null): string {
  const { lease, spec, health } = holder;
  const otherRun = isCommand(lease) ? `jumphost ${lease.form}` : 'another Terraform run';
  const run = isSameRun(holder, claim) ? 'this run' : `${otherRun} (PID ${lease.owner.pid})`;
  const age = lease.form === 'planned' ? 'new ' : '';
  const named = lease.name === undefined ? '' : `, named ${JSON.stringify(lease.name)}`;
  const state = { running: '', stopped: ', whose sidecar is stopped', gone: ', whose sidecar has ended' }[
    health
  ];
  return `a ${age}tunnel of ${run} to ${formatSpec(spec)}${route ? ` through ${route}` : ''}${named}${state}`;
}

const MOVE_IT =
  'A port that is configured, or recorded in a state or saved plan, never moves by itself. ' +
  'Free it, or give this tunnel another `name` or `local_port` and plan again.';

const EXPLANATIONS: Partial<
  Record<ClaimRefusal['rule'], { readonly more: string; readonly remedy: string }>
> = {
  'chosen-by-another-block': {
    more: 'That tunnel chose the port before Terraform came to this one, which has it recorded or configured.',
    remedy:
      'Plan again in this folder, and that tunnel takes another port. Where each plan starts from a fresh ' +
      'checkout, give that tunnel a `name`, and leave this one as it is.',
  },
  'old-dependents-still-need-it': {
    more: "One of the two gives the port up in this run, and its dependents could reach the other's target.",
    remedy:
      'Apply the removal or move first, and the other change in a second run, or use another `local_port`. ' +
      'If the state has both on this port, give both a new one.',
  },
  'two-blocks': {
    more: 'The two differ in their target, their route or their credentials.',
    remedy: 'Give each its own `local_port`.',
  },
};

export function portHeld(
  listenAddress: ListenAddress,
  refusal: ClaimRefusal & { heldBy: string },
  waitedMs: number,
): Problem {
  const { rule, mayWait, heldBy } = refusal;
  if (rule === 'aliases-offer-different-secrets') {
    return {
      code: 'may-not-resume',
      cause:
        'Two provider aliases differ in nothing but secrets, so it is not known which of them this tunnel is from.',
      remedy: 'Let them differ in another setting, such as `username` or `private_key_file`, and plan again.',
    };
  }
  const local = listenAddress.onBastion === undefined;
  const waited = mayWait && waitedMs > 0 ? `It was not freed within ${formatDuration(waitedMs)}.` : undefined;
  const { more, remedy = MOVE_IT } = EXPLANATIONS[rule] ?? {};
  return {
    code: 'port-held',
    stage: 'listen',
    tunnelSetting: local ? 'local_port' : 'remote_port',
    cause: [`${formatListenAddress(listenAddress)} is held by ${heldBy}.`, more, waited]
      .filter(Boolean)
      .join(' '),
    remedy: local ? remedy : 'Free it, or give this tunnel another `remote_port`.',
    transient: mayWait,
  };
}

export function firstChoiceTaken(tunnel: Named, firstChoice: number, heldBy: string): Problem {
  return {
    code: 'first-choice-taken',
    stage: 'listen',
    cause:
      `Port ${firstChoice} is the first choice of the tunnel ${describeTunnel(tunnel)}, but ${heldBy} has it. ` +
      'In another run the two may swap, and an address that a dependent has kept would lead to the wrong one.',
    remedy: 'Give this tunnel a `name`, or another one, which gives it another first choice.',
  };
}

export function portDisputed([one, other]: readonly [HeldLease, HeldLease]): Problem {
  const targetOf = ({ spec, isReservation }: HeldLease): string =>
    `${formatSpec(spec)}${isReservation ? ' by a route that is not known yet' : ''}`;
  return {
    code: 'leads-nowhere',
    stage: 'forward',
    cause:
      `Two tunnels of the run have this port, one to ${targetOf(one)} and one to ${targetOf(other)}. They differ in ` +
      'their target, their route or their credentials, so the connection went to neither.',
    remedy:
      'Give each its own `name` or `local_port`. If one of them is being removed or moved, apply that first, with `-target`.',
  };
}

const OPEN_TO_ALL = 'set `access = "machine"` in the provider block, or JUMPHOST_ACCESS=machine';

const REFUSALS: Record<RefusalReason, { readonly why: string; readonly remedy: string }> = {
  'other-user': {
    why: 'the port admits only clients that are known to be of this user or root',
    remedy: `To let every user of this machine in, ${OPEN_TO_ALL}.`,
  },
  'outside-run': {
    why: 'access = "run" admits only the run and what it started',
    remedy:
      'To let this user\'s other programs in, set `access = "user"` in the provider block, or JUMPHOST_ACCESS=user.',
  },
  'other-run': {
    why: 'it belongs to a run that has no tunnel on that port, so its address is an old one',
    remedy:
      "Let the dependent refer to its own run's tunnel, and run with a refresh, which opens the tunnels of data " +
      'sources. To share one tunnel between runs, hold it with `jumphost open` or `jumphost exec`.',
  },
  'several-tunnels': {
    why: 'it belongs to no run, and several runs have tunnels of their own on that port',
    remedy: "Start the client from within its run, or give each run's tunnel another `name` or `local_port`.",
  },
};

/** `client` begins a sentence, as "A process of the user with UID 1001" does. */
export function connectionRefused(
  reason: RefusalReason,
  client: string,
  listenAddress: ListenAddress,
): Problem {
  const { why, remedy } = REFUSALS[reason];
  const cause = `${client} connected to ${formatListenAddress(listenAddress)}, and was reset: ${why}.`;
  return { code: 'access-refused', stage: 'forward', cause, remedy };
}

export function clientClosedAtOnce(listenAddress: ListenAddress): Problem {
  return {
    code: 'access-refused',
    stage: 'forward',
    cause:
      `A client wrote to ${formatListenAddress(listenAddress)}, and nothing of that was sent on. The system did not say whose ` +
      'connection it was: the client had closed it at once, or is on another machine or in a container.',
    remedy: `Let the client wait for an answer before it closes. Or, to let every user of this machine in, ${OPEN_TO_ALL}.`,
    lostBytes: true,
  };
}

export function callersNotFound(needs: string): Problem {
  return {
    code: 'callers-unknown',
    stage: 'listen',
    cause: `A tunnel admits only this user, but the sidecar cannot tell who connects to a port here. That takes ${needs}.`,
    remedy: `If every user of this machine may use the tunnels, ${OPEN_TO_ALL}.`,
  };
}

export function portNotHandedOver(replaced: HeldLease): Problem {
  return {
    code: 'leads-nowhere',
    stage: 'listen',
    cause:
      `The tunnel ${describeTunnel(replaced)} is being replaced, and keeps that port until every resource that could ` +
      'be its replacement has asked for it. Meanwhile dependents wait, and may fail with "connection reset".',
    remedy: 'If one fails, give the replacement another `local_port`, and apply again.',
  };
}

export const PORT_RESERVED: Problem = {
  code: 'leads-nowhere',
  stage: 'forward',
  cause: "Something connected while the tunnel's settings were not known.",
  remedy:
    'If this run creates the bastion, apply that first, with `-target`: a dependent that connects while Terraform ' +
    'plans cannot wait for it. Any other dependent can, with `depends_on`. ' +
    'For a saved plan, take the credentials from a key file, the agent, ssh_config or an environment ' +
    'variable, or use the ephemeral form.',
};

export const SIDECAR_LOST: Problem = {
  code: 'sidecar-failed',
  stage: 'forward',
  cause: 'The sidecar that has the login for it is stopped or has ended.',
  remedy: 'Continue it, or run again. `jumphost status` lists the sidecars.',
};

const MOST_NAMED = 5;

/** `the tunnels "db" at ...; "api" at ...` */
export function describeTunnels(leases: readonly Named[]): string {
  const tunnels = [...new Set(leases.map(describeTunnel))];
  const more = tunnels.length > MOST_NAMED ? [`and ${tunnels.length - MOST_NAMED} more`] : [];
  return `the ${tunnels.length === 1 ? 'tunnel' : 'tunnels'} ${[...tunnels.slice(0, MOST_NAMED), ...more].join('; ')}`;
}

export function sidecarEnded(
  sidecar: { readonly pid: number; readonly logFile: string },
  leases: readonly Named[],
  outcome: string,
): Problem {
  return {
    code: 'sidecar-failed',
    cause:
      `The sidecar with PID ${sidecar.pid} was ended in the middle of this run, which cut the connections through ` +
      `${describeTunnels(leases)}. ${outcome}`,
    remedy:
      'If a dependent failed with "connection refused", "connection reset" or "EOF", run again. Find out what ended ' +
      `the sidecar, such as a lack of memory or the clean-up of another job. Its log is ${sidecar.logFile}.`,
  };
}

export function listenerStopped(pid: number): Problem {
  return {
    code: 'sidecar-failed',
    cause: `It shares its port with the sidecar with PID ${pid}, which is stopped and accepts no connection.`,
    remedy: 'Continue or end that process.',
  };
}

export function portTakenMeanwhile(holder: string): Problem {
  return {
    code: 'port-held',
    cause: `The sidecar that listened for it has ended, and ${holder} has taken the port.`,
    remedy: 'Free the port, and run again.',
  };
}

export function noFreePort({ first, count }: PortRange): Problem {
  return {
    code: 'cannot-listen',
    stage: 'listen',
    cause: `Every port from ${first} to ${first + count - 1} is in use.`,
    remedy: 'Set `local_port` to a free port.',
  };
}
