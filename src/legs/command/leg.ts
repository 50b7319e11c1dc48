import { Duplex } from 'node:stream';
import type { Leg, LegContext } from '../../dial/leg.ts';
import type { Link, Stream } from '../../dial/link.ts';
import type { Problem } from '../../model/problem.ts';
import { batchWrites } from '../../net/batch-writes.ts';
import { Child, type Exit, remedyFor } from '../../system/child.ts';
import { quoteStderr, secretsOf } from '../../system/redact.ts';
import type { CommandSpec } from './spec.ts';

/** How long a proxy command that has closed its output gets to exit and say why. */
const EXIT_WAIT_MS = 1000;

/** Each connection runs the program once. Its arguments already say where to, so the target is not passed on. */
export function commandLeg(spec: CommandSpec, { secrets }: LegContext): Leg {
  const establish = (): Promise<Link> => {
    const running = new Map<Stream, Child>();
    const end = async (stream: Stream): Promise<void> => {
      stream.destroy();
      await running.get(stream)?.end();
      running.delete(stream);
    };
    return Promise.resolve({
      name: spec.name,
      connect(_target, attempt) {
        attempt.signal.throwIfAborted();
        const child = new Child(spec.command, { leavesNothing: true }).showStderr(secrets);
        const ending = awaitEnding(child);
        const diagnosis = diagnosisOf(child, ending, spec, secrets);
        const stream = Object.assign(batchWrites(streamOf(child, ending)), { diagnosis });
        running.set(stream, child);
        stream.once('close', () => void end(stream));
        return Promise.resolve(stream);
      },
      async close() {
        await Promise.all([...running.keys()].map(end));
      },
    });
  };
  return { establish };
}

/** How the program ended, or that it has closed its output and does not end. */
function awaitEnding({ stdout, exit }: Child): Promise<Exit> {
  const lingers = new Promise<Exit>((resolve) => {
    const ending = { success: false, ran: true, description: 'closed its output' };
    stdout.once('close', () => setTimeout(resolve, EXIT_WAIT_MS, ending).unref());
  });
  return Promise.race([exit, lingers]);
}

function diagnosisOf(
  child: Child,
  ended: Promise<Exit>,
  { command, setting }: CommandSpec,
  secrets: readonly string[],
): NonNullable<Stream['diagnosis']> {
  const lastWords = (): string => quoteStderr(child.stderr, secretsOf(command, secrets));
  const problem = (what: string, remedy: string): Problem => ({
    code: 'proxy-command',
    cause: `${command.label} ${what}.${lastWords()}`,
    remedy,
    bastionSetting: [setting],
  });
  return {
    mayHoldSecrets: true,
    lastWords,
    async failure() {
      const ending = await ended;
      const what = ending.ran
        ? `${ending.description} before the SSH handshake was done`
        : ending.description;
      return { ...problem(what, remedyFor(ending)), transient: ending.ran };
    },
    timeoutProblem: () =>
      problem(
        'is running, but no SSH greeting came through it in time',
        'Check that it connects its standard input and output to an SSH server, and waits for no input of its own.',
      ),
  };
}

function streamOf({ stdin, stdout }: Child, ended: Promise<Exit>): Duplex {
  const stream = new Duplex({
    read: () => stdout.resume(),
    // A failed write means that the program has gone, which the end of its output reports.
    write: (chunk: Buffer, _encoding, done) => stdin.write(chunk, () => done()),
    writev: (chunks, done) =>
      stdin.write(Buffer.concat(chunks.map(({ chunk }) => chunk as Buffer)), () => done()),
    final(done) {
      stdin.end();
      done();
    },
    destroy(error, done) {
      if (error || !this.writableFinished) {
        done(error);
        return;
      }
      // Only its exit shows that the program has passed on what it was given.
      stdout.resume();
      void ended.then(({ success, description }) =>
        done(success ? null : new Error(`the command ${description}`)),
      );
    },
  });
  stdout.on('data', (chunk: Buffer) => stream.destroyed || stream.push(chunk) || stdout.pause());
  stdout.on('error', (error) => stream.destroy(error));
  void ended.then(({ success, description }) => {
    // Only a program that succeeded has sent all that it had to.
    if (!success) stream.destroy(new Error(`the command ${description}`));
    else if (stdout.readableEnded) stream.push(null);
    // A daemon has inherited the pipe, which then never ends.
    else stream.destroy();
  });
  return stream.on('error', () => undefined);
}
