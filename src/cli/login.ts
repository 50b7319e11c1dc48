import { attach } from '../control/attach.ts';
import type { SidecarStatus } from '../control/messages.ts';
import { ask } from '../control/sidecars.ts';
import { checkPositiveDuration } from '../model/checks.ts';
import { parseDuration } from '../model/duration.ts';
import { JumphostError, type Problem, problemOf } from '../model/problem.ts';
import { attended } from './attended.ts';
import { type CliCommand, CommandError, EXIT, type Invocation, UsageError } from './command.ts';
import { ROUTE_OPTIONS } from './route-arguments.ts';
import { commandOwner } from './running.ts';
import { describeProblem, localTime, oneLine } from './format.ts';
import { STATE_OPTION } from './tunnels/options.ts';
import { howToGive, withMissingSecrets } from './tunnels/recorded-route.ts';
import {
  readWrittenRoutes,
  resolveRoutes,
  ROUTES_HELP,
  ROUTES_OPERANDS,
  type WantedRoute,
} from './wanted-routes.ts';

const DEFAULT_DURATION = '1h';

export const login: CliCommand = {
  name: 'login',
  summary: 'Log in once, for all later runs and commands with that route',
  details:
    'It asks what it must, and returns. "jumphost status" shows the login, and "jumphost close"\n' +
    `ends it. Give the same credentials and host key as the configuration does.\n\n${ROUTES_HELP}`,
  operands: ROUTES_OPERANDS,
  options: {
    for: { value: 'DURATION', description: `How long to keep the login. Default ${DEFAULT_DURATION}` },
    ...STATE_OPTION,
    verbose: { description: "Also name the sidecar's log" },
    json: { description: 'Print one line of JSON for each login' },
    ...ROUTE_OPTIONS,
  },
  async run(invocation) {
    const duration = invocation.value('for') ?? DEFAULT_DURATION;
    const forMs = parseDuration(duration);
    if (!forMs) throw new UsageError(`--for is not valid. ${checkPositiveDuration(duration) ?? ''}`.trim());
    const written = await readWrittenRoutes(invocation);
    return attended('login', invocation, async ({ interrupt }) => {
      try {
        for (const wanted of await resolveRoutes(written, interrupt))
          report(await logIn(wanted, forMs, invocation, interrupt), wanted, invocation);
        return EXIT.ok;
      } catch (error) {
        if (interrupt.aborted) return EXIT.interrupted;
        throw error;
      }
    });
  },
};

async function logIn(
  { route, targets, hostKeys, missingSecrets }: WantedRoute,
  forMs: number,
  invocation: Invocation,
  signal: AbortSignal,
): Promise<SidecarStatus> {
  const owner = await commandOwner('login');
  const timeoutMs = route.connectTimeoutMs;
  const warn = (problem: Problem): void => invocation.warn(`Warning: ${describeProblem(problem)}\n`);
  // A state's targets may be down, and the next apply may be what mends them.
  const target = invocation.has('state') ? undefined : targets[0];
  const request = { owner, timeoutMs, forMs, keyMemory: { keys: hostKeys }, target };
  const sidecar = await attach(route, owner, { signal });
  if (invocation.has('verbose')) invocation.warn(`The log is ${sidecar.logFile}.`);
  const status = await ask(sidecar, 'login', request, {
    signal,
    warn,
    workMs: 2 * timeoutMs,
    attendsFor: owner,
  }).catch((error: unknown) => {
    throw new JumphostError(withMissingSecrets(problemOf(error), missingSecrets));
  });
  if (!status) throw new CommandError(`The sidecar ended during the login. See its log, ${sidecar.logFile}.`);
  return status;
}

function report(
  { pid, route, loginUntil }: SidecarStatus,
  { missingSecrets }: WantedRoute,
  invocation: Invocation,
): void {
  if (invocation.has('json')) invocation.print(JSON.stringify({ pid, route, loginUntil }));
  else {
    const until = localTime(loginUntil ?? new Date().toISOString());
    invocation.print(`Logged in to ${oneLine(route ?? '')} until ${until}. To end it: jumphost close ${pid}`);
  }
  if (missingSecrets.length > 0)
    invocation.warn(
      `Warning: Terraform will not share this login, since it has credentials that the state does not hold. ${howToGive(missingSecrets)}`,
    );
}
