// The arguments that `open` and `exec` share.
import { isDeepStrictEqual } from 'node:util';
import { socks } from '../../provider/kinds/socks.ts';
import type { Bastion } from '../../settings/bastion.ts';
import { type Invocation, type Option, UsageError } from '../command.ts';
import { ROUTE_HELP, routeArgumentsOf } from '../route-arguments.ts';
import { checkedValues, targetValues } from '../targets.ts';
import { reachesAnyHost, splitLocalPort, type Wanted, type WantedTunnel } from './wanted.ts';

export const TUNNEL_OPERANDS = ['[HOST]', '[[LOCAL_PORT=]TARGET...]'];

export const TUNNEL_HELP =
  `${ROUTE_HELP}\n\n` +
  'With --state there is no HOST, and each TARGET is an address such as jumphost_ssh.db or\n' +
  "module.app. Without any, all of the state's tunnels are opened. Options override its settings.";

export const STATE_OPTION: Readonly<Record<string, Option>> = {
  state: { value: 'FILE', description: 'Take the routes and targets from a state; "-" is standard input' },
};

export const TUNNEL_OPTIONS: Readonly<Record<string, Option>> = {
  ...STATE_OPTION,
  'recorded-ports': { description: "Listen on the state's own ports, which Terraform runs then share" },
  socks: { description: 'Also open a SOCKS5 and HTTP proxy' },
  'socks-port': { value: 'PORT', description: "The proxy's local port" },
  allow: { value: 'PATTERN,...', description: 'The hosts and CIDRs that the proxy may reach. Default: all' },
  'no-check-target': { description: 'Be ready without first connecting to each target' },
};

function proxyOver(bastion: Bastion, invocation: Invocation): WantedTunnel {
  if (!reachesAnyHost(bastion)) {
    throw new UsageError('--socks needs a route that can reach any host, such as one by SSH.');
  }
  const port = invocation.value('socks-port');
  const allow = invocation.has('allow') ? invocation.values('allow').join(',').split(',') : null;
  const given = { allow, local_port: port === undefined ? null : Number(port) };
  return {
    name: 'socks',
    kind: socks,
    values: checkedValues(socks, given, '--socks-port or --allow'),
    bastion,
  };
}

function fromOperands(invocation: Invocation): Wanted {
  if (invocation.has('recorded-ports')) throw new UsageError('--recorded-ports needs --state.');
  const { kind, bastion, targets } = routeArgumentsOf(invocation);
  const tunnels = targets.map((operand): WantedTunnel => {
    const { port, rest } = splitLocalPort(operand);
    return { name: rest, kind, values: targetValues(kind, rest, { local_port: port }), bastion };
  });
  if (invocation.has('socks')) tunnels.push(proxyOver(bastion, invocation));
  if (tunnels.length === 0) throw new UsageError('TARGET is missing. Give one, or --socks.');
  return { tunnels };
}

/** A proxy that the state has, with its allow list, serves unless the options describe another. */
function withProxy(wanted: Wanted, invocation: Invocation): Wanted {
  const { tunnels } = wanted;
  const proxies = tunnels.filter(({ kind }) => kind === socks);
  if (proxies.length === 1 && !invocation.has('allow') && !invocation.has('socks-port')) return wanted;
  const [first, ...others] = tunnels;
  if (!first || others.some(({ bastion }) => !isDeepStrictEqual(bastion, first.bastion))) {
    throw new UsageError(
      'The tunnels take different routes, so it is not clear which one --socks should take. Give the address of one.',
    );
  }
  const proxy = { ...proxyOver(first.bastion, invocation), missingSecrets: first.missingSecrets };
  return { ...wanted, tunnels: [...tunnels, proxy] };
}

export async function wantedBy(invocation: Invocation): Promise<Wanted> {
  const stray = ['allow', 'socks-port'].find((option) => invocation.has(option) && !invocation.has('socks'));
  if (stray) throw new UsageError(`--${stray} needs --socks.`);
  const file = invocation.value('state');
  const wanted = file === undefined ? fromOperands(invocation) : await fromStateFile(file, invocation);
  if (!invocation.has('no-check-target')) return wanted;
  const tunnels = wanted.tunnels.map((one) => ({ ...one, values: { ...one.values, check_target: false } }));
  return { ...wanted, tunnels };
}

export async function fromStateFile(file: string, invocation: Invocation): Promise<Wanted> {
  if (invocation.has('type')) throw new UsageError('--type has no effect with --state, which has the types.');
  const { fromState } = await import('./from-state.ts');
  const wanted = await fromState(file, invocation);
  return invocation.has('socks') ? withProxy(wanted, invocation) : wanted;
}
