import type { Problem } from './problem.ts';
import { formatListenAddress, formatSpec, type ListenAddress, type TunnelSpec } from './tunnel.ts';

/** A dependent's own error names only an address, so a warning has to say that the two belong together. */
export function whatDependentsSee(listenAddress: ListenAddress, spec: TunnelSpec): string {
  const tunnel = `${formatListenAddress(listenAddress)}, the tunnel to ${formatSpec(spec)}`;
  const failure =
    listenAddress.onBastion === undefined ? '"connection reset" or "EOF"' : '"connection refused"';
  return `Until that is put right, dependents that connect to ${tunnel}, fail with ${failure}.`;
}

/** The warning of a plan that goes on although a tunnel does not work. */
export function withConsequences(problem: Problem, listenAddress: ListenAddress, spec: TunnelSpec): Problem {
  return {
    ...problem,
    cause: `${problem.cause}\n\n${whatDependentsSee(listenAddress, spec)}`,
    remedy:
      `${problem.remedy}\n\nIf this run is what puts it right, as when it rebuilds the bastion or installs a ` +
      'key, plan with `-refresh=false`, so that dependents are not read first. Or first apply that part with `-target`.',
  };
}
