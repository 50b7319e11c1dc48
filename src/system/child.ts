import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import type { Socket } from 'node:net';
import { PassThrough, type Readable, type Writable } from 'node:stream';
import { errnoOf } from '../model/problem.ts';
import type { Command } from '../model/route.ts';
import { showMessages } from './helper-messages.ts';
import { launchOf, LINE_BREAK } from './launch.ts';
import { ProcessTree } from './process-tree.ts';
import { secretsOf } from './redact.ts';

/** Time to clean up after SIGTERM. It is short because the sidecar must end within a second of its run. */
const GRACE_MS = 400;
/** A daemon that the program left behind may hold its pipes for ever. */
const DRAIN_MS = 200;
const KEPT_STDERR_BYTES = 64 * 1024;
/** A shell's statuses for "cannot be run" and "not found". */
const NOT_RUN = [126, 127];

export interface Exit {
  readonly success: boolean;
  /** False if the program is missing or cannot be run, which no retry mends. */
  readonly ran: boolean;
  /** Completes "The program ...". */
  readonly description: string;
}

export function remedyFor({ ran }: Exit): string {
  return ran
    ? 'Run the command by hand, with the same environment. It has no terminal here, so log in to its service first.'
    : "Install the program, or give its full path. It is looked for on Terraform's PATH.";
}

const running = new Set<Child>();
process.on('exit', () => running.forEach((child) => child.kill()));

export interface ChildOptions {
  /** What it leaves running when it exits is ended too. By default that lives on, as under ssh and kubectl. */
  readonly leavesNothing?: boolean;
}

/** One of the user's programs. If it has to be ended, so is all that it started, but for a browser. */
export class Child {
  readonly stdin: Writable;
  readonly stdout: Readable;
  /** Its output has been read by then. */
  readonly exit: Promise<Exit>;
  readonly #process: ChildProcessWithoutNullStreams | undefined;
  readonly #tree: ProcessTree | undefined;
  readonly #command: Command;
  #leavesNothing: boolean;
  #stderr = Buffer.alloc(0);

  constructor(command: Command, { leavesNothing = false }: ChildOptions = {}) {
    this.#command = command;
    this.#leavesNothing = leavesNothing;
    const started = start(command);
    if (!('on' in started) || started.pid === undefined) {
      this.stdin = new PassThrough().resume();
      this.stdout = new PassThrough().end();
      this.exit = failedStart(started);
      return;
    }
    this.#process = started;
    this.#tree = new ProcessTree(started.pid);
    running.add(this);
    this.stdin = started.stdin.on('error', () => undefined);
    this.stdout = started.stdout;
    started.stderr.on('data', (chunk: Buffer) => {
      this.#stderr = Buffer.concat([this.#stderr, chunk]).subarray(-KEPT_STDERR_BYTES);
    });
    this.exit = this.#watch(started);
  }

  get stderr(): string {
    return this.#stderr.toString();
  }

  /** Shows the person at once what it writes to its standard error, less its own secrets and those of the route. */
  showStderr(secretsOfRoute: readonly string[]): this {
    const command = this.#command;
    if (this.#process) showMessages(this.#process.stderr, command.label, secretsOf(command, secretsOfRoute));
    return this;
  }

  /** Asks, waits, kills. */
  async end(): Promise<void> {
    this.#signal('SIGTERM');
    const timer = setTimeout(() => this.kill(), GRACE_MS);
    this.stdin.destroy();
    this.stdout.destroy();
    await this.exit;
    clearTimeout(timer);
    // What lives on may still write there, and would die of a closed pipe.
    (this.#process?.stderr as Socket | undefined)?.unref();
  }

  kill(): void {
    this.#signal('SIGKILL');
  }

  #signal(name: 'SIGTERM' | 'SIGKILL'): void {
    this.#leavesNothing ||= this.#leaderRuns;
    if (running.has(this) && this.#leavesNothing) this.#tree?.signal(name, this.#leaderRuns);
  }

  get #leaderRuns(): boolean {
    return this.#process?.exitCode === null && this.#process.signalCode === null;
  }

  #watch(child: ChildProcessWithoutNullStreams): Promise<Exit> {
    return new Promise((resolve) => {
      child.once('exit', (status, signal) => {
        this.#signal('SIGTERM');
        const finish = (): void => {
          clearTimeout(timer);
          this.kill();
          this.#tree?.release();
          running.delete(this);
          const description =
            status === null ? `was ended by ${signal ?? 'a signal'}` : `exited with status ${status}`;
          resolve({ success: status === 0, ran: !NOT_RUN.includes(status ?? 0), description });
        };
        const timer = setTimeout(() => setImmediate(finish), DRAIN_MS);
        child.once('close', finish);
      });
    });
  }
}

function start(command: Command): ChildProcessWithoutNullStreams | Error {
  const detached = process.platform !== 'win32';
  try {
    const { file, args, options } = launchOf(command);
    return spawn(file, args, { ...options, detached, windowsHide: true });
  } catch (error) {
    return error as Error;
  }
}

async function failedStart(started: ChildProcessWithoutNullStreams | Error): Promise<Exit> {
  const error = 'on' in started ? await new Promise((resolve) => started.on('error', resolve)) : started;
  // Node's own message would quote the arguments.
  const code = errnoOf(error) ?? 'unknown error';
  const reasons: Record<string, string> = {
    ENOENT: 'was not found',
    EACCES: 'may not be executed',
    [LINE_BREAK]: 'is a batch file, which cannot take an argument with a line break',
  };
  return { success: false, ran: false, description: reasons[code] ?? `could not be started (${code})` };
}
