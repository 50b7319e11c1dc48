/** The way from a dial to a person's terminal. In a sidecar it leads through a client that waits for the login. */
export interface Questioner {
  /** Whether a question would reach anybody now. */
  canAsk(): boolean;
  /** Undefined if the person gives no answer, and at the signal. `prompt` must be printable. */
  ask(prompt: string, signal: AbortSignal): Promise<string | undefined>;
  /** Shows printable text that wants no answer, such as a link to approve the login. */
  say(text: string): void;
}

/** How often a person may type an answer that is refused. */
export const MOST_TRIES = 3;

/** Goes before a question that is asked again. */
export const TRY_AGAIN = 'That was not accepted. Try again.\n';

/** The start of each remedy for a question that nobody could be asked. */
export const HOW_TO_BE_ASKED =
  'To be asked, run "jumphost login" first, or run Terraform in a terminal, without -input=false or TF_INPUT=0.';
