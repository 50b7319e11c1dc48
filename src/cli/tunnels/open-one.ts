import { openTunnel } from '../../control/tunnels.ts';
import { routeForTunnel } from '../../legs/direct/spec.ts';
import type { Owner } from '../../model/lease.ts';
import { tunnelKey } from '../../model/port-choice.ts';
import { JumphostError, type Problem, problemOf } from '../../model/problem.ts';
import { describePath, identityOf } from '../../model/route.ts';
import { describeSetting } from '../../provider/diagnostics.ts';
import { listenAddressOf } from '../../provider/kinds/listen-address.ts';
import { accessAt } from '../../settings/machine-settings.ts';
import { ownStartTime } from '../../system/clock.ts';
import { withMissingSecrets } from './recorded-route.ts';
import type { ResolvedTunnel } from './resolve.ts';

/** Enough for the command before this one in a script to let go of the port. */
const PORT_WAIT_MS = 2000;

interface OpenOptions {
  readonly owner: Owner;
  readonly blockId: string;
  /** An error then says which tunnel it is of. */
  readonly isOneOfMany: boolean;
  readonly signal: AbortSignal;
  readonly warn: (problem: Problem) => void;
}

/** The provider's remedies speak of blocks and plans. */
function forCommandLine(problem: Problem, { name, bastion, missingSecrets = [] }: ResolvedTunnel): Problem {
  if (problem.tunnelSetting === 'local_port') {
    const remedy = `Free the port, or choose another, as in ${name === 'socks' ? '--socks-port 11080' : `15000=${name}`}.`;
    return { ...problem, remedy };
  }
  const setting = bastion.from && describeSetting(problem, bastion);
  const remedy = setting ? `${problem.remedy}\n\n${setting}, unless an option gives it` : problem.remedy;
  return withMissingSecrets({ ...problem, remedy }, missingSecrets);
}

/** Returns the port. One that is not fixed comes from a range of its own, and so is never in Terraform's way. */
export async function openOne(tunnel: ResolvedTunnel, options: OpenOptions): Promise<number> {
  const { owner, blockId, signal, warn } = options;
  const request = tunnel.kind.request(tunnel.values);
  const { spec, checkTarget, listenPort } = request;
  try {
    const route = routeForTunnel(tunnel.route, spec);
    // By the resolved hops, since one alias or variable may name another bastion tomorrow.
    const key = tunnelKey({}, spec, null, [describePath(route.paths[0] ?? []), identityOf(route)]);
    return await openTunnel(
      route,
      {
        lease: {
          owner,
          blockId,
          key,
          form: owner.command?.name === 'open' ? 'open' : 'exec',
          state: 'configured',
          access: accessAt(request.listenHost, tunnel.access),
          portSource: listenPort === null ? 'chosen' : 'configured',
          plugin: { pid: process.pid, startedAt: ownStartTime() },
          keyMemory: tunnel.hostKeys && { keys: tunnel.hostKeys },
        },
        spec,
        listenAddress: listenAddressOf(request, route),
        readiness: { timeoutMs: route.connectTimeoutMs, checkTarget, required: true },
      },
      { signal, warn, portWaitMs: PORT_WAIT_MS },
    );
  } catch (error) {
    const problem = forCommandLine(problemOf(error), tunnel);
    throw new JumphostError(
      options.isOneOfMany ? { ...problem, cause: `${tunnel.name}: ${problem.cause}` } : problem,
    );
  }
}
