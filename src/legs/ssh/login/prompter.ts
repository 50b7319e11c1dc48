import type { Attempt } from '../../../dial/attempt.ts';
import type { Answer, Person } from '../../../dial/person.ts';
import { TRY_AGAIN } from '../../../model/questions.ts';
import type { Prompt } from '../client.ts';
import { formatHop, type SshSpec } from '../spec.ts';
import type { Sighting } from '../trust/sighting.ts';
import { attributed, hasLink, LINK, type ServerWords } from './server-words.ts';

const NOT_THE_PASSWORD = /\b(one[- ]?time|[th]?otp|oath|(pass)?code|token|pin|yubikey|factor|new|current)\b/i;
const PASSWORD =
  /passw|kennwort|mot de passe|contraseña|senha|wachtwoord|hasło|пароль|パスワード|密码|密碼|암호/i;

interface Asking {
  readonly attempt: Attempt;
  readonly words: ServerWords;
  readonly sighting?: Sighting;
}

/** What has been asked and answered during one login. */
interface Tries {
  refused: number;
  /** The answers that the server has yet to judge include one from the terminal. */
  isTypedPending: boolean;
  isPasswordPending: boolean;
  hasAskedPerson: boolean;
  hasSentPassword: boolean;
  /** The person has declined a question, and is asked no other. */
  declined?: Answer;
}

const NO_TRIES: Tries = {
  refused: 0,
  isTypedPending: false,
  isPasswordPending: false,
  hasAskedPerson: false,
  hasSentPassword: false,
};

/** Answers one hop's questions. A typed password is kept for redials; a one-time code never is. */
export class Prompter {
  readonly person: Person;
  readonly #hop: SshSpec;
  #typedPassword: Answer | undefined;
  #tries = { ...NO_TRIES };

  constructor(hop: SshSpec, person: Person) {
    this.#hop = hop;
    this.person = person;
  }

  /** During this login, for something that a retry would ask for again. */
  get hasAskedPerson(): boolean {
    return this.#tries.hasAskedPerson;
  }

  beginLogin(): void {
    this.#tries = { ...NO_TRIES };
  }

  asksForPassword({ prompt, echo }: Prompt): boolean {
    // The user and host that PAM quotes may have any name.
    const words = prompt.replace(/\S+/g, (word) => (word.includes('@') ? '' : word));
    if (echo || NOT_THE_PASSWORD.test(words)) return false;
    if (PASSWORD.test(words.replace(LINK, ''))) return true;
    // Any other question gets the configured password, unless that has been sent and a person can say better.
    const isForPerson = this.person.hasAskpass || (this.#tries.hasSentPassword && this.person.hasTerminal);
    return !isForPerson && this.#hop.login.password !== undefined && !hasLink(prompt);
  }

  async password(asking: Asking): Promise<Answer> {
    const { password } = this.#hop.login;
    await this.#checkHost(asking);
    const answer = password === undefined ? await this.#passwordOfPerson(asking) : { text: password };
    if ('text' in answer) asking.words.hide(answer.text);
    this.#tries.hasSentPassword = true;
    return answer;
  }

  /** `question` is one printable line. */
  async code(question: string, asking: Asking): Promise<Answer> {
    await this.#checkHost(asking);
    this.#tries.hasAskedPerson = true;
    return this.#ask(question, asking, { isOwn: false });
  }

  /** The server has taken the answers so far. */
  noteAccepted(): void {
    Object.assign(this.#tries, { refused: 0, isTypedPending: false, isPasswordPending: false });
  }

  /** The server has refused the answers so far. Returns whether a person may type them again. */
  noteRefused(): boolean {
    const tries = this.#tries;
    const { isTypedPending, isPasswordPending } = tries;
    Object.assign(tries, { isTypedPending: false, isPasswordPending: false });
    if (!isTypedPending) return false;
    if (isPasswordPending) this.#typedPassword = undefined;
    tries.hasAskedPerson = true;
    if (++tries.refused < this.#hop.login.numberOfPasswordPrompts) return true;
    tries.declined = { lacking: 'what was typed in the terminal was refused' };
    return false;
  }

  async #passwordOfPerson(asking: Asking): Promise<Answer> {
    const { typesAnswers, hasAskpass } = this.person;
    const answer =
      this.#typedPassword ??
      (await this.#ask(`${formatHop(this.#hop)}'s password:`, asking, { isOwn: true }));
    // A program that gave none is not run again. A terminal may have another person at the next dial.
    if ('text' in answer || (hasAskpass && !typesAnswers)) this.#typedPassword = answer;
    // A password from an earlier login may have been changed since, and can be typed anew too.
    if ('text' in answer && typesAnswers)
      Object.assign(this.#tries, { isTypedPending: true, isPasswordPending: true });
    return answer;
  }

  /** With nobody to ask, no answer is sent, and the report of the login says more. */
  async #checkHost({ sighting, attempt }: Asking): Promise<void> {
    if (this.person.canBeAsked) await sighting?.allowSecret(attempt);
  }

  async #ask(
    question: string,
    { attempt, words }: Asking,
    { isOwn }: { readonly isOwn: boolean },
  ): Promise<Answer> {
    const tries = this.#tries;
    if (tries.declined) return tries.declined;
    const speaker = formatHop(this.#hop);
    const instructions = words.takeInstructions();
    const last = isOwn ? question : attributed(speaker, question);
    let prompt = last;
    if (instructions.includes('\n')) prompt = `${attributed(speaker, instructions)}\n${last}`;
    else if (instructions !== '') prompt = attributed(speaker, `${instructions} ${question}`);
    if (tries.refused > 0 && !tries.isTypedPending) prompt = TRY_AGAIN + prompt;
    const { typesAnswers } = this.person;
    const answer = await words.showDuring(this.person.ask(`${prompt} `, attempt));
    if (typesAnswers && 'lacking' in answer) tries.declined = answer;
    tries.isTypedPending ||= typesAnswers && 'text' in answer;
    return answer;
  }
}
