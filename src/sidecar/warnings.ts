import type { Owner } from '../model/lease.ts';
import type { Problem } from '../model/problem.ts';
import { openStandardError, type StandardError, warningText } from '../system/standard-error.ts';

const MOST_WARNINGS = 10;
const MOST_NAMED = 5;
const MOST_REMEMBERED = 10_000;

function inWords(problem: Problem, tunnels: readonly string[]): Problem {
  // The call that carries it is about some other block, so it must not point into that one.
  const general = { ...problem, tunnelSetting: undefined };
  if (tunnels.length === 0) return general;
  const more = tunnels.length > MOST_NAMED ? [`and ${tunnels.length - MOST_NAMED} more`] : [];
  const named = [...tunnels.slice(0, MOST_NAMED), ...more].join('; ');
  const subject =
    tunnels.length === 1 ? 'A connection through the tunnel' : 'Connections through the tunnels';
  return { ...general, cause: `${subject} ${named} failed. ${problem.cause}` };
}

/** What one run is yet to be told. It hears of each cause once for each tunnel, however often it happens. */
export class Warnings {
  readonly #waiting = new Map<string, { readonly problem: Problem; readonly tunnels: string[] }>();
  readonly #seen = new Set<string>();
  #timesShown = 0;
  /** The run's standard error, if that can only be written once the run has ended. */
  #output: StandardError | undefined;

  get isEmpty(): boolean {
    return this.#waiting.size === 0;
  }

  /** `tunnel` is from `describeTunnel`. Returns whether this is news. */
  add(problem: Problem, tunnel?: string): boolean {
    const key = `${problem.code} ${problem.cause}`;
    const event = `${key} ${tunnel ?? ''}`;
    if (this.#seen.has(event) || this.#seen.size >= MOST_REMEMBERED) return false;
    this.#seen.add(event);
    const waiting = this.#waiting.get(key) ?? { problem, tunnels: [] };
    if (tunnel !== undefined) waiting.tunnels.push(tunnel);
    this.#waiting.set(key, waiting);
    return true;
  }

  take(): Problem[] {
    const all = this.#inWords();
    this.#waiting.clear();
    return all;
  }

  /** Writes them to Terraform's standard error, if that can be opened. `open` and `exec` ask for theirs. */
  async showBeside({ pid, command }: Owner): Promise<void> {
    if (['open', 'exec'].includes(command?.name ?? '') || this.#output || this.#timesShown >= MOST_WARNINGS)
      return;
    const output = await openStandardError(pid);
    if (!output?.isOverwritten) this.#write(output);
    else {
      this.forgetOutput();
      this.#output = output;
    }
  }

  showAfterRun(): void {
    this.#write(this.#output);
    this.#output = undefined;
  }

  forgetOutput(): void {
    this.#output?.writeAndClose('');
    this.#output = undefined;
  }

  #write(output: StandardError | undefined): void {
    if (!output) return;
    this.#timesShown++;
    if (output.writeAndClose(this.#inWords().map(warningText).join(''))) this.#waiting.clear();
  }

  #inWords(): Problem[] {
    const all = [...this.#waiting.values()].map(({ problem, tunnels }) => inWords(problem, tunnels));
    if (all.length <= MOST_WARNINGS) return all;
    // One of each title comes first, so that a flood of one kind hides no other.
    const isFirst = (problem: Problem): boolean => all.find(({ code }) => code === problem.code) === problem;
    const shown = [...all.filter(isFirst), ...all.filter((one) => !isFirst(one))].slice(0, MOST_WARNINGS);
    const cause = `${all.length - shown.length} more warnings like these were left out.`;
    return [...shown, { code: 'limit', cause, remedy: '`jumphost logs` shows all of them.' }];
  }
}
