import type { Attendance, Interjection } from '../control/messages.ts';
import type { Owner } from '../model/lease.ts';
import type { Questioner } from '../model/questions.ts';
import { escapeControls } from '../system/printable.ts';
import { Serial } from '../system/serial.ts';
import { openStandardError } from '../system/standard-error.ts';

/** A plugin or a command whose request is being served. */
export interface WaitingClient extends Attendance {
  /** Aborts when it has its reply, or has hung up. */
  readonly left: AbortSignal;
  send(message: Interjection): void;
  /** Resolves to what was typed, or to undefined if it was nothing, or at the signal. */
  ask(prompt: string, signal: AbortSignal): Promise<string | undefined>;
}

export interface WaitingClientsHost {
  owners(): readonly Owner[];
  /** A dial may have failed only because nobody could be asked. */
  terminalCame(): void;
}

/**
 * The sidecar's way to a person. Terraform asks for its "yes" only once no plugin waits, so a question that goes
 * to a waiting client never competes with that one.
 */
export class WaitingClients implements Questioner {
  readonly #host: WaitingClientsHost;
  readonly #clients = new Set<WaitingClient>();
  readonly #questions = new Serial();
  #asked: WaitingClient | undefined;
  #wasMissed = false;

  constructor(host: WaitingClientsHost) {
    this.#host = host;
  }

  add(client: WaitingClient): void {
    if (client.left.aborted) return;
    this.#clients.add(client);
    client.left.addEventListener('abort', () => this.#clients.delete(client));
    if (this.#asked) client.send({ askedElsewhere: this.#asked.ownerPid });
    if (!client.canAsk || !this.#wasMissed) return;
    this.#wasMissed = false;
    this.#host.terminalCame();
  }

  canAsk(): boolean {
    const isThere = this.#withTerminal() !== undefined;
    this.#wasMissed ||= !isThere;
    return isThere;
  }

  ask(prompt: string, signal: AbortSignal): Promise<string | undefined> {
    return this.#questions.run(async () => {
      // If a client goes away with the question, the next one gets it.
      for (let client; !signal.aborted && (client = this.#withTerminal());) {
        const answer = await this.#askOne(client, prompt, signal);
        if (answer !== undefined || !client.left.aborted) return answer;
      }
      return undefined;
    });
  }

  /** Once to each run: through a client if it has one waiting, and else to its standard error. */
  say(text: string): void {
    for (const { pid } of this.#host.owners()) {
      const client = [...this.#clients].find(({ ownerPid }) => ownerPid === pid);
      if (client) client.send({ notice: text });
      else void openStandardError(pid).then((output) => output?.writeAndClose(`${escapeControls(text)}\n`));
    }
  }

  /** The newest run's, since a person is likeliest to be looking at it. */
  #withTerminal(): WaitingClient | undefined {
    return [...this.#clients].findLast(({ canAsk }) => canAsk);
  }

  async #askOne(asked: WaitingClient, prompt: string, signal: AbortSignal): Promise<string | undefined> {
    this.#asked = asked;
    for (const client of this.#clients) if (client !== asked) client.send({ askedElsewhere: asked.ownerPid });
    const answer = await asked.ask(prompt, AbortSignal.any([signal, asked.left]));
    this.#asked = undefined;
    for (const client of this.#clients) client.send({ questionEnded: true });
    return answer;
  }
}
