import { formatTarget, type Target } from '../../model/address.ts';
import { JumphostError } from '../../model/problem.ts';

const LOOPBACK_NAMES = ['localhost', '127.0.0.1', '::1'];

/**
 * The target's port, for a leg that reaches only one machine. Throws if the target is another one, since the leg would
 * lead to its own machine in that one's place. `names` are the machine's, the first of them for the message.
 */
export function portOnMachine(target: Target, block: string, names: readonly string[]): number {
  const isOwn = (host: string): boolean =>
    [...LOOPBACK_NAMES, ...names].some(
      (name) => name.toLowerCase() === host.toLowerCase().replace(/\.$/, ''),
    );
  if ('host' in target && isOwn(target.host)) return target.port;
  throw new JumphostError({
    code: 'invalid-setting',
    stage: 'forward',
    cause: `${block} reaches only ${names[0] ?? 'one machine'} itself, and the target is ${formatTarget(target)}.`,
    remedy: `For a port of that machine, give \`port\` alone. For a host behind it, use \`jumphost_ssh\` with the same ${block} block.`,
    tunnelSetting: 'target',
    transient: false,
  });
}
