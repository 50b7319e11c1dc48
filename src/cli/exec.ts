import { answerQuestionsIn } from '../control/attendance.ts';
import { socks } from '../provider/kinds/socks.ts';
import { currentMachine } from '../system/machine.ts';
import { type CliCommand, EXIT, type Invocation, UsageError } from './command.ts';
import type { ProgramExit } from './program/run-program.ts';
import {
  fillPlaceholders,
  hasPlaceholder,
  proxyVariables,
  withTunnelVariables,
} from './program/substitution.ts';
import { ROUTE_OPTIONS } from './route-arguments.ts';
import { endpointOf } from './tunnels/tunnel-address.ts';
import { TUNNEL_HELP, TUNNEL_OPERANDS, TUNNEL_OPTIONS, wantedBy } from './tunnels/options.ts';
import type { Wanted } from './tunnels/wanted.ts';
import type { OpenTunnels } from './tunnels/with-tunnels.ts';

export const exec: CliCommand = {
  name: 'exec',
  summary: 'Run a command with tunnels, and close them when it ends',
  details:
    "In the command's arguments, {host}, {port}, {address}, {url} and {tls_server_name} stand for\n" +
    'the first tunnel. Its environment has TUNNEL_HOST, TUNNEL_PORT and so on, then TUNNEL_2_HOST\n' +
    "for the second. --socks sets ALL_PROXY and HTTP(S)_PROXY. The exit code is the command's,\n" +
    `125 if it was not run, or 1 if it succeeded and data that it sent was lost.\n\n${TUNNEL_HELP}`,
  operands: TUNNEL_OPERANDS,
  runsProgram: true,
  options: { ...TUNNEL_OPTIONS, ...ROUTE_OPTIONS },
  async run(invocation) {
    const { program } = invocation;
    if (!program[0]) throw new UsageError('COMMAND is missing. It goes after "--".');
    const wanted = await wantedBy(invocation);
    checkPlaceholders(program, wanted);
    const { withTunnels } = await import('./tunnels/with-tunnels.ts');
    let outcome: ProgramExit | undefined;
    let holder: OpenTunnels['holder'] | undefined;
    const code = await withTunnels('exec', wanted.tunnels, invocation, async (open) => {
      holder = open.holder;
      outcome = await runWith(open, wanted, invocation);
      return outcome.code;
    });
    if (outcome?.failure) invocation.warn(`Error: The command ${program[0]} ${outcome.failure}.`);
    // A shell stops a script at Ctrl-C only if the program that it was waiting for died of the signal.
    if (outcome?.signal === 'SIGINT') process.kill(process.pid, outcome.signal);
    if (code !== EXIT.ok || !holder?.hasLostBytes) return code;
    invocation.warn(
      `Error: The command ${program[0]} succeeded, but not all that it sent is known to have arrived.`,
    );
    return EXIT.failed;
  },
};

/** Before the login, which may cost a one-time code. */
function checkPlaceholders(program: readonly string[], { tunnels: [first], firstIsArbitrary }: Wanted): void {
  if (firstIsArbitrary && hasPlaceholder(program)) {
    throw new UsageError(
      'Several tunnels of the state could be the one that the placeholders stand for. Give its address first' +
        `, such as ${first?.name ?? ''}.`,
    );
  }
  if (first) fillPlaceholders(program, endpointOf(first, 1));
}

async function runWith(open: OpenTunnels, { tunnels }: Wanted, invocation: Invocation): Promise<ProgramExit> {
  const { endpoints, holder, terminal } = open;
  const [first] = endpoints;
  const { runProgram } = await import('./program/run-program.ts');
  if (!first || open.interrupt.aborted) return { code: EXIT.interrupted };
  const proxy = invocation.has('socks')
    ? endpoints[tunnels.findLastIndex(({ kind }) => kind === socks)]
    : undefined;
  const { env, cwd } = currentMachine();
  const command = {
    argv: fillPlaceholders(invocation.program, first),
    env: { ...withTunnelVariables(env, endpoints), ...(proxy && proxyVariables(proxy, endpoints, env)) },
    cwd,
  };
  // The state has used up the standard input, and an interactive program still needs the keyboard.
  const input = invocation.value('state') === '-' ? terminal?.openInput() : undefined;

  // The program has the keyboard from now on, and a question would race it for each key.
  answerQuestionsIn(undefined);
  const ended = new AbortController();
  const kept = holder.keepOpen(ended.signal);
  const outcome = await runProgram(command, { input, inTerminal: terminal !== undefined });
  ended.abort();
  await kept;
  return outcome;
}
