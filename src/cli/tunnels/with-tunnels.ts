// The life of the tunnels of `open` and `exec`: prompts, the dial, the work, and the clean-up after any outcome.
import { identify } from '../../system/processes/processes.ts';
import type { Problem } from '../../model/problem.ts';
import { describeRoute } from '../../model/route.ts';
import { currentMachine } from '../../system/machine.ts';
import { EXIT, type Invocation } from '../command.ts';
import { type Prompts, startPrompts } from '../terminal/prompts.ts';
import { Terminal } from '../terminal/terminal.ts';
import { describeProblem } from '../text.ts';
import type { Endpoint } from './endpoint.ts';
import { Holder } from './holder.ts';
import { showProgress } from './progress.ts';
import { resolveTunnels } from './resolve.ts';
import type { WantedTunnel } from './wanted.ts';

const INTERRUPTS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

export interface OpenTunnels {
  /** In the order of the wanted tunnels. */
  readonly endpoints: readonly Endpoint[];
  readonly holder: Holder;
  /** Aborts at Ctrl-C, SIGTERM or SIGHUP. */
  readonly interrupt: AbortSignal;
  readonly terminal?: Terminal;
  readonly prompts?: Prompts;
}

/** Resolves to the exit code of `work`, which runs once all tunnels are usable. */
export async function withTunnels(
  name: 'open' | 'exec',
  wanted: readonly WantedTunnel[],
  invocation: Invocation,
  work: (open: OpenTunnels) => Promise<number>,
): Promise<number> {
  let interruption = new AbortController();
  const { signal: interrupt } = interruption;
  const onInterrupt = (): void => interruption.abort();
  for (const signal of INTERRUPTS) process.on(signal, onInterrupt);

  const machine = currentMachine();
  const terminal = Terminal.find();
  const prompts = terminal && (await startPrompts(terminal, machine));
  // The sidecar watches this process as it would Terraform, so the tunnels end even if it is killed.
  const owner = {
    ...(await identify(process.pid)),
    command: { name, savesPlan: false, skipsConfiguration: false },
  };
  const warn = (problem: Problem): void => invocation.warn(`Warning: ${describeProblem(problem)}\n`);
  const holder = new Holder(owner, warn);
  try {
    const tunnels = await resolveTunnels(wanted, {
      name,
      machine,
      askpass: prompts?.command,
      signal: interrupt,
    });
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
    return await work({ endpoints, holder, interrupt, terminal, prompts });
  } catch (error) {
    if (interrupt.aborted) return EXIT.interrupted;
    throw error;
  } finally {
    prompts?.close();
    // Another interrupt ends the wait for what is on its way.
    interruption = new AbortController();
    await Promise.all([holder.close(interruption.signal), terminal?.close()]);
    for (const signal of INTERRUPTS) process.off(signal, onInterrupt);
  }
}
