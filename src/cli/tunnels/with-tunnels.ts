// The life of the tunnels of `open` and `exec`: prompts, the dial, the work, and the clean-up after any outcome.
import type { Problem } from '../../model/problem.ts';
import { describeRoute } from '../../model/route.ts';
import { type Attended, attended } from '../attended.ts';
import { EXIT, type Invocation } from '../command.ts';
import { commandOwner } from '../running.ts';
import { describeProblem } from '../format.ts';
import type { TunnelAddress } from './tunnel-address.ts';
import { Holder } from './holder.ts';
import { showProgress } from './progress.ts';
import { resolveTunnels } from './resolve.ts';
import type { WantedTunnel } from './wanted.ts';

export interface OpenTunnels extends Pick<Attended, 'interrupt' | 'terminal'> {
  /** In the order of the wanted tunnels. */
  readonly endpoints: readonly TunnelAddress[];
  readonly holder: Holder;
}

/** Resolves to the exit code of `work`, which runs once all tunnels are usable. */
export function withTunnels(
  name: 'open' | 'exec',
  wanted: readonly WantedTunnel[],
  invocation: Invocation,
  work: (open: OpenTunnels) => Promise<number>,
): Promise<number> {
  return attended(name, invocation, async ({ interrupt, nextInterrupt, terminal }) => {
    const warn = (problem: Problem): void => invocation.warn(`Warning: ${describeProblem(problem)}\n`);
    const holder = new Holder(await commandOwner(name), warn);
    try {
      const tunnels = await resolveTunnels(wanted, name, interrupt);
      // A state does not record the variables that Terraform ran with, and others may name another bastion.
      if (invocation.has('state') && process.stderr.isTTY) {
        const routes = new Set(tunnels.map(({ route }) => describeRoute(route)));
        for (const route of routes) invocation.warn(`Route: ${route}`);
      }
      const show = (line: string): boolean => {
        if (terminal?.isAsking) return false;
        invocation.warn(line);
        return true;
      };
      const stopProgress = process.stderr.isTTY ? showProgress(holder, show) : undefined;
      const endpoints = await holder.open(tunnels, interrupt).finally(stopProgress);
      return await work({ endpoints, holder, interrupt, terminal });
    } catch (error) {
      if (interrupt.aborted) return EXIT.interrupted;
      throw error;
    } finally {
      // Another interrupt ends the wait for what is on its way.
      await holder.close(nextInterrupt());
    }
  });
}
