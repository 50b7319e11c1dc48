import { closeSync, openSync, writeSync } from 'node:fs';
import { ReadStream } from 'node:tty';
import { escapeControls } from '../../system/printable.ts';

const DEVICES =
  process.platform === 'win32'
    ? { input: '\\\\.\\CONIN$', output: '\\\\.\\CONOUT$' }
    : { input: '/dev/tty', output: '/dev/tty' };

const KEYS = { enter: '\r\n', erase: '\u007f\b', eraseAll: '\u0015', interrupt: '\u0003', giveUp: '\u0004' };

/** The terminal that this process runs in, wherever its standard streams lead. */
export class Terminal {
  readonly #output: number;
  #lastQuestion: Promise<unknown> = Promise.resolve();
  #prompt: string | undefined;

  private constructor(output: number) {
    this.#output = output;
  }

  static find(): Terminal | undefined {
    try {
      return new Terminal(openSync(DEVICES.output, 'r+'));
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
    this.#write(this.#prompt === undefined ? `${text}\n` : `\n${text}\n${this.#prompt}`);
  }

  /** Asks one question at a time, and shows no answer. Undefined at Ctrl-C, Ctrl-D or the signal. */
  ask(prompt: string, signal: AbortSignal): Promise<string | undefined> {
    const answer = this.#lastQuestion.then(() => (signal.aborted ? undefined : this.#read(prompt, signal)));
    this.#lastQuestion = answer.catch(() => undefined);
    return answer;
  }

  /** Resolves once the terminal is as it was before any question. */
  async close(): Promise<void> {
    await this.#lastQuestion;
    closeSync(this.#output);
  }

  async #read(prompt: string, signal: AbortSignal): Promise<string | undefined> {
    const input = new ReadStream(this.openInput()).setRawMode(true);
    // Only now, when nothing that is typed is echoed any more.
    this.#write((this.#prompt = prompt));
    try {
      return await typedLine(input, signal);
    } finally {
      // A stream that is merely paused would go on taking keys that are meant for the next program.
      input.setRawMode(false).destroy();
      this.#prompt = undefined;
      this.#write('\n');
    }
  }

  #write(text: string): void {
    try {
      writeSync(this.#output, escapeControls(text));
    } catch {
      // The terminal has hung up, and SIGHUP ends the command.
    }
  }
}

/** Not readline, which takes an erase for a letter where TERM is `dumb`. */
function typedLine(input: ReadStream, signal: AbortSignal): Promise<string | undefined> {
  return new Promise((resolve) => {
    const typed: string[] = [];
    const giveUp = (): void => resolve(undefined);
    signal.addEventListener('abort', giveUp);
    input.on('error', giveUp).on('end', giveUp);
    input.setEncoding('utf8').on('data', (keys: string) => {
      for (const key of keys) {
        if (KEYS.enter.includes(key)) resolve(typed.join(''));
        else if (KEYS.erase.includes(key)) typed.pop();
        else if (key === KEYS.eraseAll) typed.length = 0;
        else if (key === KEYS.giveUp || key === KEYS.interrupt) giveUp();
        else typed.push(key);
        // In raw mode the terminal sends no signal by itself.
        if (key === KEYS.interrupt) process.emit('SIGINT', 'SIGINT');
      }
    });
  });
}
