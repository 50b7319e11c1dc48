import { type Access, ACCESS_LEVELS, type MachineSettings } from '../model/bastion-settings.ts';
import type { Attributes } from '../model/schema.ts';
import { given, invalidSetting } from '../model/setting.ts';
import { isLoopback } from '../model/tunnel.ts';
import { type Machine, variable } from '../system/machine.ts';

const SWITCHES = new Map([
  ...['true', '1', 'yes', 'on'].map((word) => [word, true] as const),
  ...['false', '0', 'no', 'off'].map((word) => [word, false] as const),
]);
const ACCESS_REMEDY = 'It must be "machine", "user" or "run".';

function accessOf(text: string): Access | undefined {
  return ACCESS_LEVELS.find((level) => level === text.trim().toLowerCase());
}

/** They describe the machine and not the way to a target, so they hold for every tunnel, and move no port. */
export const MACHINE_ATTRIBUTES = {
  access: {
    type: 'string',
    presence: 'optional',
    check: (text) => (text === '' || accessOf(text) ? undefined : ACCESS_REMEDY),
    description:
      'Who may connect to a local port: `user` (this user and root), `run` (the Terraform process and its ' +
      'descendants) or `machine` (anyone). Default `user`, or `machine` where `local_host` is not a loopback ' +
      'address. Variable: `JUMPHOST_ACCESS`.',
  },
  direct: {
    type: 'bool',
    presence: 'optional',
    description:
      'Keep the same local ports, but dial the targets from this machine: for a runner inside the network. ' +
      'What exists only on the bastion still goes there. Default `false`. Variable: `JUMPHOST_DIRECT`.',
  },
} as const satisfies Attributes;

/** Takes each from the provider block, else from its variable. */
export function machineSettingsOf(
  written: MachineSettings,
  machine: Machine,
): { readonly access: Access | undefined; readonly direct: boolean } {
  return { access: checkedAccess(written, machine), direct: written.direct ?? directByVariable(machine) };
}

/** Who may connect to a port on `listenHost`. Whoever listens beyond loopback expects clients that have no user here. */
export function accessAt(listenHost: string, access: Access | undefined): Access {
  return access ?? (isLoopback(listenHost) ? 'user' : 'machine');
}

function directByVariable(machine: Machine): boolean {
  const word = variable(machine, 'JUMPHOST_DIRECT')?.trim().toLowerCase();
  const direct = word ? SWITCHES.get(word) : false;
  if (direct !== undefined) return direct;
  const cause = 'The environment variable JUMPHOST_DIRECT is not valid.';
  throw invalidSetting(undefined, cause, 'It must be "true" or "false".');
}

function checkedAccess(written: MachineSettings, machine: Machine): Access | undefined {
  const inBlock = given(written.access, ['access']);
  const text = inBlock ?? variable(machine, 'JUMPHOST_ACCESS')?.trim();
  if (!text) return undefined;
  const access = accessOf(text);
  const name = inBlock ? 'access' : 'The environment variable JUMPHOST_ACCESS';
  if (!access) throw invalidSetting(undefined, `${name} is not valid.`, ACCESS_REMEDY);
  return access;
}
