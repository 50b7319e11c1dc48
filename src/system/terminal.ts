import { closeSync, fstatSync, openSync, writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ReadStream } from 'node:tty';
import { escapeControls } from './printable.ts';
import { readStat } from './proc.ts';
import { Serial } from './serial.ts';

const DEVICES =
  process.platform === 'win32'
    ? { input: '\\\\.\\CONIN$', output: '\\\\.\\CONOUT$' }
    : { input: '/dev/tty', output: '/dev/tty' };

const KEYS = { enter: '\r\n', erase: '\u007f\b', eraseAll: '\u0015', interrupt: '\u0003', giveUp: '\u0004' };
const INTERRUPTED = Symbol('interrupted');

/** Time for the keys that were typed before a question to arrive. */
const TYPED_AHEAD_MS = 50;
const USUAL_COLUMNS = 80;

export interface TerminalManners {
  /** Does what Ctrl-C would have done outside a question. Default: this process gets SIGINT. */
  readonly interrupt?: () => void;
  /** Where another program writes too: how often the question's last line is written again, over itself. */
  readonly redrawMs?: number;
}

/** A job that touched its terminal from the background would be stopped. Only Linux tells. */
export function isInBackground(): boolean {
  return readStat(process.pid)?.isInBackground === true;
}

/** The device number of this process's terminal, or 0 if it cannot be told. */
export async function findTerminalNumber(): Promise<number> {
  const { isatty } = await import('node:tty');
  const descriptor = [0, 1, 2].find(isatty);
  return readStat(process.pid)?.terminalNumber ?? (descriptor === undefined ? 0 : fstatSync(descriptor).rdev);
}

/** The terminal that this process runs in, wherever its standard streams lead. */
export class Terminal {
  readonly #output: number;
  readonly #manners: TerminalManners;
  readonly #questions = new Serial();
  #prompt: string | undefined;
  #wasInterrupted = false;

  private constructor(output: number, manners: TerminalManners) {
    this.#output = output;
    this.#manners = manners;
  }

  static find(manners: TerminalManners = {}): Terminal | undefined {
    try {
      return new Terminal(openSync(DEVICES.output, 'r+'), manners);
    } catch {
      return undefined;
    }
  }

  get isAsking(): boolean {
    return this.#prompt !== undefined;
  }

  /** A descriptor for a program to read the keyboard from. */
  openInput(): number {
    return openSync(DEVICES.input, 'r+');
  }

  /** Writes a line. A question that is open is shown again beneath it. */
  say(text: string): void {
    this.#write(escapeControls(this.#prompt === undefined ? `${text}\n` : `\n${text}\n${this.#prompt}`));
  }

  /** Asks one question at a time, and shows no answer. Undefined at Ctrl-D, at the signal, and from a Ctrl-C on. */
  ask(prompt: string, signal: AbortSignal): Promise<string | undefined> {
    return this.#questions.run(async () => {
      if (signal.aborted || this.#wasInterrupted) return undefined;
      const typed = await this.#read(prompt, signal);
      if (typed !== INTERRUPTED) return typed;
      // Only now that the terminal is as it was, since the signal may end this process.
      this.#wasInterrupted = true;
      if (this.#manners.interrupt) this.#manners.interrupt();
      else process.emit('SIGINT', 'SIGINT');
      return undefined;
    });
  }

  /** Resolves once the terminal is as it was before any question. */
  async close(): Promise<void> {
    await this.#questions.run(() => Promise.resolve());
    closeSync(this.#output);
  }

  async #read(prompt: string, signal: AbortSignal): Promise<string | undefined | typeof INTERRUPTED> {
    const { ReadStream, WriteStream } = await import('node:tty');
    const input = new ReadStream(this.openInput()).on('error', () => undefined).setRawMode(true);
    const restore = (): void => void input.setRawMode(false);
    process.once('exit', restore);
    let redrawing: NodeJS.Timeout | undefined;
    try {
      // What was typed ahead, such as a "yes" for Terraform, is no answer to this.
      input.resume();
      await sleep(TYPED_AHEAD_MS);
      const { redrawMs } = this.#manners;
      this.#write(escapeControls(`${redrawMs ? '\n' : ''}${(this.#prompt = prompt)}`));
      if (redrawMs) {
        const screen = new WriteStream(openSync(DEVICES.output, 'r+'));
        redrawing = this.#keepInSight(prompt, screen.columns || USUAL_COLUMNS, redrawMs);
        screen.destroy();
      }
      return await typedLine(input, signal);
    } finally {
      clearInterval(redrawing);
      process.off('exit', restore);
      // A stream that is merely paused would go on taking keys that are meant for the next program.
      input.setRawMode(false).destroy();
      this.#prompt = undefined;
      this.#write('\n');
    }
  }

  /** If nothing else was written, the line overwrites itself unseen. Otherwise it appears below what was. */
  #keepInSight(prompt: string, columns: number, everyMs: number): NodeJS.Timeout {
    const last = escapeControls(prompt).split('\n').at(-1) ?? '';
    // A carriage return reaches only the start of the last row, so a longer line is repeated in short, on a row of its own.
    const half = Math.floor((columns - 4) / 2);
    const line = last.length < columns ? last : `${last.slice(0, half)}...${last.slice(-half)}`;
    if (line !== last) this.#write('\n');
    return setInterval(() => this.#write(`\r${line}`), everyMs);
  }

  #write(text: string): void {
    try {
      writeSync(this.#output, text);
    } catch {
      // The terminal has hung up, and SIGHUP ends the command.
    }
  }
}

/** Not readline, which takes an erase for a letter where TERM is `dumb`. */
function typedLine(input: ReadStream, signal: AbortSignal): Promise<string | undefined | typeof INTERRUPTED> {
  return new Promise((resolve) => {
    const typed: string[] = [];
    const giveUp = (): void => resolve(undefined);
    if (signal.aborted || input.readableEnded) giveUp();
    signal.addEventListener('abort', giveUp);
    input.on('error', giveUp).on('end', giveUp);
    input.setEncoding('utf8').on('data', (keys: string) => {
      for (const key of keys) {
        if (KEYS.enter.includes(key)) resolve(typed.join(''));
        else if (KEYS.erase.includes(key)) typed.pop();
        else if (key === KEYS.eraseAll) typed.length = 0;
        else if (key === KEYS.giveUp) giveUp();
        // In raw mode the terminal sends no signal by itself.
        else if (key === KEYS.interrupt) resolve(INTERRUPTED);
        else typed.push(key);
      }
    });
  });
}
