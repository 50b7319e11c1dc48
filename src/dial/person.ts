import type { Questioner } from '../model/questions.ts';
import type { Askpass } from '../model/route.ts';
import { withClockStopped } from '../net/deadline.ts';
import type { Attempt } from './attempt.ts';

const MAX_ANSWER_BYTES = 8192;

/** `lacking` completes "..., and ...". */
export type Answer = { readonly text: string } | { readonly lacking: string };

/** Whoever answers a login's questions: in a terminal if there is one, and else through `SSH_ASKPASS`, as with ssh. */
export class Person {
  /** If so, the login stands on what that program knows. */
  hasAskpassAnswered = false;
  readonly #askpass: Askpass | undefined;
  readonly #terminal: Questioner | undefined;

  constructor(askpass?: Askpass, terminal?: Questioner) {
    this.#askpass = askpass;
    this.#terminal = terminal;
  }

  get hasAskpass(): boolean {
    return this.#askpass !== undefined;
  }

  get hasTerminal(): boolean {
    return this.#terminal?.canAsk() === true;
  }

  get canBeAsked(): boolean {
    return this.hasAskpass || this.hasTerminal;
  }

  /** Whether `ask` goes to the terminal. Only then is a second try of use, since a script would repeat itself. */
  get typesAnswers(): boolean {
    return !this.#askpass?.isPreferred && this.hasTerminal;
  }

  /** `prompt` must be printable. */
  async ask(prompt: string, attempt: Attempt): Promise<Answer> {
    if (this.typesAnswers) return this.askInTerminal(prompt, attempt);
    if (!this.#askpass) return { lacking: 'SSH_ASKPASS is not set' };
    const answer = await askProgram(this.#askpass, prompt, attempt);
    this.hasAskpassAnswered ||= 'text' in answer;
    return answer;
  }

  /** For a question that no script may answer. The time that it takes counts toward no limit. */
  async askInTerminal(prompt: string, attempt: Attempt): Promise<Answer> {
    const text = await withClockStopped(async () => this.#terminal?.ask(prompt, attempt.signal));
    attempt.signal.throwIfAborted();
    return text === undefined ? { lacking: 'nothing was typed in the terminal' } : { text };
  }

  /** Shows printable text that wants no answer, the way ssh asks for a token's touch. Returns what ends it. */
  show(text: string): () => void {
    if (this.#askpass && !this.typesAnswers) return showInProgram(this.#askpass, text);
    this.#terminal?.say(text);
    return () => undefined;
  }
}

async function askProgram(askpass: Askpass, prompt: string, attempt: Attempt): Promise<Answer> {
  const { Child } = await import('../system/child.ts');
  attempt.waitFor(() => ({
    code: 'answer-needed',
    stage: 'login',
    cause: `${askpass.label} gave no answer in time to "${prompt.trim().split('\n').at(-1) ?? ''}".`,
    remedy: 'Raise connect_timeout to leave more time for typing.',
    transient: false,
  }));
  const child = new Child({ ...askpass, argv: [...askpass.argv, prompt] }).showStderr([]);
  try {
    let output = Buffer.alloc(0);
    child.stdin.end();
    child.stdout.on('data', (chunk: Buffer) => {
      output = Buffer.concat([output, chunk]).subarray(0, MAX_ANSWER_BYTES);
    });
    const exit = await attempt.until(child.exit);
    if (!exit.success) return { lacking: `${askpass.label} ${exit.description}` };
    return { text: output.toString().split(/[\r\n]/, 1)[0] ?? '' };
  } finally {
    await child.end();
  }
}

function showInProgram(askpass: Askpass, text: string): () => void {
  const started = import('../system/child.ts').then(({ Child }) => {
    const env = { ...askpass.env, SSH_ASKPASS_PROMPT: 'none' };
    const child = new Child({ ...askpass, argv: [...askpass.argv, text], env }).showStderr([]);
    child.stdin.end();
    child.stdout.resume();
    return child;
  });
  return () => void started.then((child) => child.end());
}
