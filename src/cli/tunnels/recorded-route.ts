// The route of a tunnel in a state, completed by the command's options.
import type { BastionSettings } from '../../model/bastion-settings.ts';
import type { Problem } from '../../model/problem.ts';
import type { TunnelKind } from '../../provider/kinds/kind.ts';
import type { SavedTunnel } from '../../provider/saved-plan/plan-state.ts';
import { type ResumeRecord, settingsFromRecord } from '../../provider/resume/record.ts';
import { missingSecretsOf, withoutSecrets } from '../../provider/secrets.ts';
import { ownSettings, type TunnelValues } from '../../provider/tunnel-values.ts';
import { settingsFor } from '../../settings/leg-blocks.ts';
import { withEnvironment } from '../../settings/written-hop.ts';
import { currentMachine } from '../../system/machine.ts';
import { CommandError } from '../command.ts';
import { machineSettingsIn } from '../route-arguments.ts';
import { type Assignment, optionFor, withAssignments } from '../setting-options.ts';
import { holdsCommand } from '../setting-values.ts';
import type { WantedTunnel } from './wanted.ts';

/** The variables that stand in for a secret of the provider block. The first is the one to suggest. */
const VARIABLES: Readonly<Partial<Record<string, readonly string[]>>> = {
  password: ['JUMPHOST_PASSWORD'],
  passphrase: ['JUMPHOST_PASSPHRASE'],
  private_key: ['JUMPHOST_PRIVATE_KEY', 'JUMPHOST_PRIVATE_KEY_FILE'],
};

export interface RecordedRoute extends Pick<WantedTunnel, 'bastion' | 'missingSecrets'> {
  /** Each command of the state that the route will run, and the names of the variables that it is given. */
  readonly commands: readonly string[];
}

export function howToGive(settings: readonly string[]): string {
  const ways = settings.map((setting) => {
    const variable = VARIABLES[setting]?.[0];
    return `${setting} ${variable ? `in ${variable}` : `with ${optionFor(setting)}`}`;
  });
  return `Give ${ways.join(', and ')}.`;
}

/** Says what the state lacks, if that may be why the route failed. */
export function withMissingSecrets(problem: Problem, missing: readonly string[]): Problem {
  const mayBeCredentials =
    problem.stage === 'login' || (problem.stage === 'connect' && problem.code !== 'unreachable');
  if (missing.length === 0 || !mayBeCredentials) return problem;
  const lacks = `The route sets ${missing.join(' and ')}, which the state does not hold.`;
  return { ...problem, remedy: `${lacks} ${howToGive(missing)}\n\n${problem.remedy}` };
}

function commandsIn(value: unknown, path: readonly string[], overridden: readonly string[]): string[] {
  const name = path.join('.');
  if (value === null || overridden.includes(name)) return [];
  if (holdsCommand(path)) return [`${name} = ${JSON.stringify(value)}`];
  if (typeof value !== 'object') return [];
  // A variable such as PATH decides what runs, but its value may be a secret.
  if (/(^|_)env$/.test(path.at(-1) ?? '')) return [`${name} sets ${JSON.stringify(Object.keys(value))}`];
  return Object.entries(value).flatMap(([key, member]) => commandsIn(member, [...path, key], overridden));
}

function lackedBy(record: ResumeRecord, given: readonly string[]): string[] {
  return record.omitted.filter(
    (setting) =>
      !given.includes(setting) &&
      !given.includes(`${setting}_file`) &&
      !VARIABLES[setting]?.some((variable) => process.env[variable]),
  );
}

/** A tunnel with its own settings takes nothing from the variables but the secrets that the state lacks. */
function fromVariables(omitted: readonly string[]): BastionSettings {
  const offered = omitted.length > 0 ? withEnvironment({}, currentMachine()) : {};
  const isLacked = (name: string): boolean => omitted.includes(name.replace(/_file$/, ''));
  return Object.fromEntries(Object.entries(offered).filter(([name, value]) => value && isLacked(name)));
}

export function recordedRoute(
  { address, privateData }: SavedTunnel,
  kind: TunnelKind,
  values: TunnelValues,
  assignments: readonly Assignment[],
): RecordedRoute {
  const { lastLeg } = kind;
  const given = assignments.map(({ path }) => path.join('.'));
  const withheld = missingSecretsOf(values);
  const own = ownSettings(kind, withoutSecrets(values, withheld));
  const omitted = withheld.map((path) => path.replace(/^bastion\./, ''));
  const record: ResumeRecord | undefined =
    typeof own === 'object'
      ? { version: 1, settings: { ...own, ...fromVariables(omitted) }, omitted }
      : privateData.record;
  if (!record) throw new CommandError(`The state has no route for ${address}. Apply once, which records it.`);

  const recorded = record.settings;
  const lacking = lackedBy(record, given);
  // Without a credential the login may fail. Without any other setting, the dial might end at another machine.
  const needed = lacking.filter((one) => !settingsFromRecord({ ...record, omitted: [one] }, {}));
  if (needed.length > 0) {
    throw new CommandError(
      `The route of ${address} sets ${needed.join(' and ')}, which the state does not hold, and ` +
        `cannot do without.\n\n${howToGive(needed)}`,
    );
  }
  // An option for a hop applies to the routes that have that hop.
  const usable = assignments.filter(
    ({ path: [name, hop] }) =>
      name !== 'via' || hop === undefined || given.includes('via') || recorded.via?.[Number(hop)],
  );
  return {
    bastion: {
      settings: settingsFor(lastLeg, withAssignments(recorded, usable)),
      source: own ? 'bastion' : 'provider',
      from: 'the state',
      lastLeg,
      machine: machineSettingsIn(assignments),
    },
    missingSecrets: lacking,
    commands: commandsIn(settingsFor(lastLeg, recorded), [], given),
  };
}
