import { isLoopback } from '../../model/tunnel.ts';
import { checkValues } from '../../plugin/check-values.ts';
import type { Values } from '../../plugin/values.ts';
import type { TunnelKind } from '../../provider/kinds/kind.ts';
import { KINDS } from '../../provider/kinds/kinds.ts';
import type { SavedTunnel } from '../../provider/saved-plan/plan-state.ts';
import { savedValuesOf } from '../../provider/saved-plan/resumables.ts';
import { tunnelBlock, type TunnelValues } from '../../provider/tunnel-values.ts';
import { CommandError, type Invocation, UsageError } from '../command.ts';
import { assignmentsOf } from '../setting-options.ts';
import { recordedRoute } from './recorded-route.ts';
import { readStateFile } from './state-file.ts';
import { splitLocalPort, type Wanted, type WantedTunnel } from './wanted.ts';

const MOST_LISTED = 20;

interface ChosenTunnel {
  readonly saved: SavedTunnel;
  readonly port: number | null;
}

/** An address also stands for its instances, and a module's for all that is in it. */
function isWithin(address: string, wanted: string): boolean {
  return address.startsWith(wanted) && ['', '.', '['].includes(address.charAt(wanted.length));
}

function listOf(tunnels: readonly SavedTunnel[]): string {
  const more = tunnels.length > MOST_LISTED ? [`and ${tunnels.length - MOST_LISTED} more`] : [];
  const lines = [...tunnels.slice(0, MOST_LISTED).map(({ address }) => address), ...more];
  return lines.map((line) => `\n  ${line}`).join('');
}

function chosenBy(operand: string, tunnels: readonly SavedTunnel[]): ChosenTunnel[] {
  const { port, rest } = splitLocalPort(operand);
  const found = tunnels.filter(({ address }) => isWithin(address, rest));
  if (found.length === 0)
    throw new CommandError(`The state has no tunnel at ${rest}. It has:${listOf(tunnels)}`);
  if (port !== null && found.length > 1) {
    throw new UsageError(`One local port cannot serve all of ${rest}. Name one of:${listOf(found)}`);
  }
  return found.map((saved) => ({ saved, port }));
}

function decoded(saved: SavedTunnel): { kind: TunnelKind; values: Values } {
  const { address, type } = saved;
  const kind = KINDS[type];
  if (!kind) throw new CommandError(`This version does not know the type of ${address}. Upgrade it.`);
  const damaged = (detail = ''): Error =>
    new CommandError(
      `${address} is damaged in the state. Apply again, which writes it anew. ${detail}`.trim(),
    );
  let values: Values;
  try {
    values = savedValuesOf(kind, saved);
  } catch {
    throw damaged();
  }
  const [fault] = checkValues(values, tunnelBlock(kind).attributes);
  if (fault) throw damaged(fault.detail);
  return { kind, values };
}

/** A state does not get to open this machine to others, whatever `local_host` was where it was applied. */
function listeningOf({ local_host: host, local_port: port }: Values, isRecorded: boolean): Values {
  if (!isRecorded) return { local_host: null, local_port: null };
  return { local_host: typeof host === 'string' && isLoopback(host) ? host : null, local_port: port ?? null };
}

export async function fromState(file: string, invocation: Invocation): Promise<Wanted> {
  const assignments = assignmentsOf(invocation);
  const state = await readStateFile(file);
  for (const address of state.unreadable) invocation.warn(`Warning: ${address} is damaged in the state.`);
  const all = state.tunnels.filter(
    ({ type, attributes }) => type !== 'jumphost_close' && attributes.enabled !== false,
  );
  // A reverse tunnel lets others into this machine, so it is opened only when it is named.
  const unasked = all.filter(({ type }) => type !== 'jumphost_reverse');
  const { operands } = invocation;
  if ((operands.length > 0 ? all : unasked).length === 0) {
    throw new CommandError(
      'The state has no tunnel to open. Ephemeral tunnels are never in a state, disabled ones have no route, ' +
        'and reverse ones must be named.\n\nGive HOST and TARGET in place of --state.',
    );
  }
  const groups =
    operands.length > 0
      ? operands.map((operand) =>
          chosenBy(
            operand,
            all.filter((one) => unasked.includes(one) || one.address === operand),
          ),
        )
      : [unasked.map((saved) => ({ saved, port: null }))];

  const shown = new Set<string>();
  const tunnels = groups.flat().map(({ saved, port }): WantedTunnel => {
    const { kind, values } = decoded(saved);
    const { commands, ...route } = recordedRoute(saved, kind, values as unknown as TunnelValues, assignments);
    const lines = commands.map((command) => `\n  ${command}`).join('');
    if (lines && !shown.has(lines))
      invocation.warn(`The route of ${saved.address} runs this, from the state:${lines}`);
    shown.add(lines);
    const listening = {
      ...listeningOf(values, invocation.has('recorded-ports')),
      ...(port && { local_port: port }),
    };
    return {
      name: saved.address,
      kind,
      values: { ...values, ...listening },
      hostKeys: saved.privateData.hostKeys,
      ...route,
    };
  });
  return { tunnels, firstIsArbitrary: groups[0]?.length !== 1 };
}
