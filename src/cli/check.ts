import { askInTurn, canAskInTerminal } from '../control/attendance.ts';
import { formatDuration } from '../model/duration.ts';
import { problemOf, TITLES, type Problem } from '../model/problem.ts';
import type { Questioner } from '../model/questions.ts';
import { describePath, type Route } from '../model/route.ts';
import { quoteLines } from '../system/printable.ts';
import { attended } from './attended.ts';
import { EXIT, type CliCommand, type Invocation } from './command.ts';
import { ROUTE_OPTIONS } from './route-arguments.ts';
import { describeProblem, json, oneLine } from './format.ts';
import { STATE_OPTION } from './tunnels/options.ts';
import { withMissingSecrets } from './tunnels/recorded-route.ts';
import type { RouteStep } from './walk-route.ts';
import {
  readWrittenRoutes,
  resolveRoutes,
  ROUTES_HELP,
  ROUTES_OPERANDS,
  type WantedRoute,
} from './wanted-routes.ts';

interface CheckReport {
  route(route: Route): void;
  step(step: RouteStep): void;
  warn(problem: Problem): void;
  end(outcome: { readonly problem?: Problem; readonly inUse?: string }): void;
}

export const check: CliCommand = {
  name: 'check',
  summary: 'Walk a route stage by stage, with timings, and show where it stops',
  details: ROUTES_HELP,
  operands: ROUTES_OPERANDS,
  options: {
    ...STATE_OPTION,
    verbose: { description: "Also write the dial's log to stderr" },
    json: { description: 'Print one JSON object at the end' },
    ...ROUTE_OPTIONS,
  },
  async run(invocation) {
    const written = await readWrittenRoutes(invocation);
    const records: object[] = [];
    const newReport = (): CheckReport =>
      invocation.has('json') ? jsonReport(records) : textReport(invocation);
    const code = await attended('check', invocation, async ({ interrupt }) => {
      const routes = await resolveRoutes(written, interrupt).catch((error: unknown) => {
        newReport().end({ problem: problemOf(error) });
      });
      let allWork = routes !== undefined;
      for (const [index, wanted] of (routes ?? []).entries()) {
        if (interrupt.aborted) break;
        if (index > 0 && !invocation.has('json')) invocation.print('');
        allWork = (await walk(wanted, newReport(), invocation, interrupt)) && allWork;
      }
      if (interrupt.aborted) return EXIT.interrupted;
      return allWork ? EXIT.ok : EXIT.failed;
    });
    if (invocation.has('json'))
      invocation.print(
        json(invocation.has('state') ? { ok: code === EXIT.ok, routes: records } : (records[0] ?? {})),
      );
    return code;
  },
};

/** Resolves to whether the route works. */
async function walk(
  wanted: WantedRoute,
  report: CheckReport,
  invocation: Invocation,
  interrupt: AbortSignal,
): Promise<boolean> {
  const log = (message: string): void => {
    if (invocation.has('verbose')) invocation.warn(oneLine(message));
  };
  // At once, and also with --json: it may be a link that the login is waiting for.
  const heard = (hop: string, words: string): void =>
    invocation.warn(`\n${hop} says:\n${quoteLines(words)}\n`);
  // `heard` has shown all that there is to say.
  const questioner: Questioner = {
    canAsk: canAskInTerminal,
    ask: (prompt, signal) => askInTurn(process.pid, prompt, signal),
    say: () => undefined,
  };
  report.route(wanted.route);
  try {
    // No other command pays for loading the SSH client.
    const { walkRoute } = await import('./walk-route.ts');
    report.end({ inUse: await walkRoute(wanted, { ...report, log, heard, questioner }, interrupt) });
    return true;
  } catch (error) {
    report.end({ problem: withMissingSecrets(problemOf(error), wanted.missingSecrets) });
    return false;
  }
}

function textReport(invocation: Invocation): CheckReport {
  const warnings: Problem[] = [];
  let currentHop: string | undefined;
  let totalMs = 0;
  let hasFallbacks = false;
  return {
    route(route) {
      hasFallbacks = route.paths.length > 1;
      invocation.print(`Route: ${describeWay(route)}`);
    },
    step({ hop, stage, ok, ms, note }) {
      if (hop !== currentHop) invocation.print(`\n${hop}`);
      currentHop = hop;
      totalMs += ms;
      const cells = [(ok ? 'ok' : 'FAILED').padEnd(6), stage.padEnd(8), formatDuration(ms).padStart(6)];
      invocation.print(`  ${[...cells, ...(note ? [oneLine(note)] : [])].join('  ')}`);
    },
    warn: (problem) => warnings.push(problem),
    end({ problem, inUse = '' }) {
      for (const warning of warnings) invocation.warn(`\nWarning: ${describeProblem(warning)}`);
      if (problem) invocation.warn(`\nError: ${describeProblem(problem)}`);
      else
        invocation.print(
          `\nThe route works${hasFallbacks ? ` through ${inUse}` : ''} (${formatDuration(totalMs)}).`,
        );
    },
  };
}

function jsonReport(records: object[]): CheckReport {
  const [steps, warnings]: [RouteStep[], object[]] = [[], []];
  let way: string | null = null;
  return {
    route: (route) => (way = describeWay(route)),
    step: (step) => steps.push(step),
    warn: (problem) => warnings.push(recordOf(problem)),
    end: ({ problem, inUse = null }) =>
      records.push({
        ok: !problem,
        route: way,
        inUse,
        steps,
        warnings,
        error: problem ? recordOf(problem) : null,
      }),
  };
}

function recordOf({ code, cause, remedy, hop, stage }: Problem): object {
  return { code, title: TITLES[code], cause, remedy, hop: hop ?? null, stage: stage ?? null };
}

function describeWay(route: Route): string {
  return route.paths.map(describePath).join(', or ');
}
