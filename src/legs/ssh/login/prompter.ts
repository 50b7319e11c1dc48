import type { Attempt } from '../../../dial/attempt.ts';
import type { Command } from '../../../model/route.ts';
import type { Prompt } from '../client.ts';
import { formatHop, type SshSpec } from '../spec.ts';
import type { Sighting } from '../trust/sighting.ts';
import { type Answer, askPerson } from './askpass.ts';
import { attributed, hasLink, LINK, type ServerWords } from './server-words.ts';

const NOT_THE_PASSWORD = /\b(one[- ]?time|[th]?otp|oath|(pass)?code|token|pin|yubikey|factor|new|current)\b/i;
const PASSWORD =
  /passw|kennwort|mot de passe|contraseña|senha|wachtwoord|hasło|пароль|パスワード|密码|密碼|암호/i;

interface Asking {
  readonly attempt: Attempt;
  readonly words: ServerWords;
  readonly sighting?: Sighting;
}

/** Answers one hop's questions. A typed password is kept for redials; a one-time code never is. */
export class Prompter {
  readonly #hop: SshSpec;
  readonly #askpass: Command | undefined;
  #typedPassword: Answer | undefined;
  /** How many one-time answers a person has been asked for. */
  codesAsked = 0;

  constructor(hop: SshSpec, askpass: Command | undefined) {
    this.#hop = hop;
    this.#askpass = askpass;
  }

  asksForPassword({ prompt, echo }: Prompt): boolean {
    // The user and host that PAM quotes may have any name.
    const words = prompt.replace(/\S+/g, (word) => (word.includes('@') ? '' : word));
    if (echo || NOT_THE_PASSWORD.test(words)) return false;
    if (PASSWORD.test(words.replace(LINK, ''))) return true;
    return this.#askpass === undefined && this.#hop.login.password !== undefined && !hasLink(prompt);
  }

  async password(asking: Asking): Promise<Answer> {
    const { password } = this.#hop.login;
    await this.#checkHost(asking);
    const answer =
      password === undefined
        ? (this.#typedPassword ??= await this.#ask(`${formatHop(this.#hop)}'s password:`, asking, {
            isOwn: true,
          }))
        : { text: password };
    if ('text' in answer) asking.words.hide(answer.text);
    return answer;
  }

  /** `question` is one printable line. */
  async code(question: string, asking: Asking): Promise<Answer> {
    await this.#checkHost(asking);
    this.codesAsked++;
    return this.#ask(question, asking, { isOwn: false });
  }

  /** With nobody to ask, no answer is sent, and the report of the login says more. */
  async #checkHost({ sighting, attempt }: Asking): Promise<void> {
    if (this.#askpass) await sighting?.allowSecret(attempt);
  }

  #ask(
    question: string,
    { attempt, words }: Asking,
    { isOwn }: { readonly isOwn: boolean },
  ): Promise<Answer> {
    const speaker = formatHop(this.#hop);
    const instructions = words.takeInstructions();
    const last = isOwn ? question : attributed(speaker, question);
    let prompt = last;
    if (instructions.includes('\n')) prompt = `${attributed(speaker, instructions)}\n${last}`;
    else if (instructions !== '') prompt = attributed(speaker, `${instructions} ${question}`);
    return words.showDuring(askPerson(this.#askpass, `${prompt} `, attempt));
  }
}
