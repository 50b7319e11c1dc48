import {
  type ChildProcessWithoutNullStreams,
  spawn,
  type SpawnOptionsWithoutStdio,
} from 'node:child_process';
import { onCleanUp } from './cleanup.ts';
import { familyOf, killAll } from './processes.ts';
import { waitFor } from './wait.ts';

export interface Result {
  code: number | null;
  signal: NodeJS.Signals | null;
  stdout: string;
  stderr: string;
  /** Both streams with each run of white space as one space, since Terraform wraps its messages. */
  text: string;
}

export type Command = readonly [file: string, ...args: string[]];

/** A running program. It and its descendants are killed at clean-up. */
export class Child {
  readonly process: ChildProcessWithoutNullStreams;
  /** Resolves once it has exited and its pipes have closed. */
  readonly finished: Promise<Result>;
  stdout = '';
  stderr = '';
  private readonly label: string;

  constructor([file, ...args]: Command, options: SpawnOptionsWithoutStdio = {}) {
    this.label = [file, ...args].join(' ');
    this.process = spawn(file, args, options);
    this.process.stdout.setEncoding('utf8').on('data', (text: string) => (this.stdout += text));
    this.process.stderr.setEncoding('utf8').on('data', (text: string) => (this.stderr += text));
    this.process.on('error', (error) => (this.stderr += error.message));
    // A program may exit without reading its input; its exit code tells the rest.
    this.process.stdin.on('error', () => {});
    this.finished = new Promise((resolve) => {
      this.process.on('close', (code, signal) => {
        const { stdout, stderr } = this;
        resolve({ code, signal, stdout, stderr, text: `${stdout} ${stderr}`.replace(/\s+/g, ' ') });
      });
    });
    onCleanUp(() => this.kill());
  }

  get pid(): number {
    if (this.process.pid === undefined) throw new Error(`Could not start ${this.label}`);
    return this.process.pid;
  }

  get running(): boolean {
    const { pid, exitCode, signalCode } = this.process;
    return pid !== undefined && exitCode === null && signalCode === null;
  }

  /** Like `waitFor`, but fails at once, with the program's output, if it ends first. */
  until<T>(what: string, probe: Parameters<typeof waitFor<T>>[1], timeoutMs?: number): Promise<T> {
    const probeWhileRunning = async (): Promise<Awaited<ReturnType<typeof probe>>> => {
      const found = await probe();
      if (found || this.running) return found;
      await this.finished;
      const last = await probe();
      if (!last) throw this.failure(`ended before ${what}`);
      return last;
    };
    return waitFor<T>(what, probeWhileRunning, timeoutMs);
  }

  /** The result, or an error with the program's output unless it exits with one of `codes`. */
  async succeeded(codes = [0]): Promise<Result> {
    const result = await this.finished;
    if (result.code !== null && codes.includes(result.code)) return result;
    throw this.failure(`ended with ${result.code ?? result.signal}`);
  }

  /** Kills it and its descendants. */
  async kill(): Promise<void> {
    if (this.running) await killAll(familyOf(this.pid));
  }

  private failure(what: string): Error {
    return new Error(`${this.label} ${what}:\n${this.stdout}${this.stderr}`);
  }
}

/** Runs a program with no input and returns its stdout; throws with its output if it fails. */
export async function output(command: Command, options: SpawnOptionsWithoutStdio = {}): Promise<string> {
  const child = new Child(command, options);
  child.process.stdin.end();
  return (await child.succeeded()).stdout;
}

/** A wrapper that sends a command's output into a pipe, as a CI job does. Node gives it sockets, which no other process can open. */
export const WITH_PIPES: Command = ['/bin/bash', '-o', 'pipefail', '-c', '"$@" 2>&1 | cat', 'bash'];
