// What users are told about ports.
import { formatDuration } from '../duration.ts';
import type { Problem } from '../problem.ts';
import { formatListenAddress, formatSpec, type ListenAddress } from '../tunnel.ts';
import type { RuleName } from './rules.ts';
import { isSameRun, type Row } from './table.ts';

/** Why a claim did not get its port. */
export interface Refusal {
  /** `stranger`: something holds the port that is in no table. */
  readonly rule: RuleName | 'stranger';
  /** The holder may let go. */
  readonly mayWait: boolean;
  /** Absent for a stranger, whom the system may be able to name. */
  readonly heldBy?: string;
}

type Named = Pick<Row, 'place' | 'spec'> & { readonly lease?: { readonly name?: string } };

function nameOf({ lease }: Named): string {
  return lease?.name === undefined ? '' : `${JSON.stringify(lease.name)} `;
}

/** `"db" at 127.0.0.1:20001 to db.internal:5432` */
export function describeTunnel(row: Named): string {
  return `${nameOf(row)}at ${formatListenAddress(row.place)} to ${formatSpec(row.spec)}`;
}

export function describeHolder(holder: Row, claim: Row, route: string | null): string {
  const { lease, spec, health } = holder;
  const stranger =
    lease.form === 'command' ? `jumphost ${lease.owner.command?.name ?? 'open'}` : 'another Terraform run';
  const run = isSameRun(holder, claim) ? 'this run' : `${stranger} (PID ${lease.owner.pid})`;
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

const EXPLANATIONS: Partial<Record<Refusal['rule'], { readonly more: string; readonly remedy: string }>> = {
  'chosen-by-another-block': {
    more: 'That tunnel chose the port before Terraform came to this one, which has it recorded or configured.',
    remedy:
      'Plan again in this folder, and that tunnel takes another port. Where each plan starts from a fresh ' +
      'checkout, give that tunnel a `name`, and leave this one as it is.',
  },
  'old-dependents-still-need-it': {
    more: "One of the two gives the port up in this run, and its dependents could reach the other's target.",
    remedy:
      'Apply the removal or move first, and the other change in a second run, or use another `local_port`. If ' +
      'the state records this port for both, give each a new `name`.',
  },
  'two-blocks': {
    more: 'The two are not known to lead to the same destination.',
    remedy:
      'Give each its own `local_port`. If the state records this port for both, give each a new `name`, which ' +
      'moves both.',
  },
  'no-run-borrows-a-login': {
    more: 'It leads to the same destination, but runs share a port only once each of them has logged in.',
    remedy: 'Mend the login that fails, or let the other run end.',
  },
};

export function portHeld(
  place: ListenAddress,
  refusal: Refusal & { heldBy: string },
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
  const local = place.bastion === undefined;
  const waited = mayWait && waitedMs > 0 ? `It was not freed within ${formatDuration(waitedMs)}.` : undefined;
  const { more, remedy = MOVE_IT } = EXPLANATIONS[rule] ?? {};
  return {
    code: 'port-held',
    stage: 'listen',
    tunnelSetting: local ? 'local_port' : 'remote_port',
    cause: [`${formatListenAddress(place)} is held by ${heldBy}.`, more, waited].filter(Boolean).join(' '),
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

export function portDisputed([one, other]: readonly [Row, Row]): Problem {
  const targetOf = ({ spec, destination }: Row): string =>
    `${formatSpec(spec)}${destination ? '' : ' by a route that is not known yet'}`;
  return {
    code: 'leads-nowhere',
    stage: 'forward',
    cause:
      `Two tunnels have this port, one to ${targetOf(one)} and one to ${targetOf(other)}. They are not known to ` +
      'lead to the same destination, so the connection went to neither.',
    remedy: 'Give each its own `name` or `local_port`. If one of them is being removed or moved, run again.',
  };
}

export function portNotHandedOver(replaced: Row): Problem {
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
    'If the bastion or target is created in this run, let the dependent wait for it with `depends_on`. ' +
    'For a saved plan, take the credentials from a key file, the agent, ssh_config or an environment ' +
    'variable, or use the ephemeral form.',
};
