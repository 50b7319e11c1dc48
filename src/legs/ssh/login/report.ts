import type { Problem } from '../../../model/problem.ts';
import { HOW_TO_BE_ASKED } from '../../../model/questions.ts';
import { printable } from '../../../system/printable.ts';
import { certificateOf, outsideValidity } from '../keys/certificate.ts';
import { describeKey, type PublicKey } from '../keys/public-key.ts';
import { formatHop, settingOf, type SshSpec } from '../spec.ts';
import type { OwnKey } from './key-sources.ts';

const MAX_LINES = 60;

type Blame = Pick<Problem, 'code' | 'cause' | 'remedy' | 'bastionSetting'>;

export function describeIdentity(label: string, key?: PublicKey): string {
  return key ? `${label} (${key.certificateFields ? 'certificate of ' : ''}${describeKey(key)})` : label;
}

/** What a login tried and skipped, and the error that says so. */
export class LoginReport {
  readonly #hop: SshSpec;
  readonly #lines = new Set<string>();
  /** Something on this side that explains the failure better than the server's refusal. */
  #blame: Blame | undefined;
  #skippedForbidden = false;

  constructor(hop: SshSpec) {
    this.#hop = hop;
  }

  tried(label: string, outcome: string, key?: PublicKey): void {
    this.#lines.add(`  - ${describeIdentity(label, key)}: ${outcome}`);
  }

  skipped(label: string, reason: string, key?: PublicKey): void {
    this.tried(label, `skipped, because ${reason}`, key);
  }

  refusedKey(label: string, key: PublicKey): void {
    const certificate = certificateOf(key);
    const lapse = certificate && outsideValidity(certificate);
    const principals = certificate?.principals ?? [];
    const forOthers = principals.length > 0 && !principals.includes(this.#hop.username);
    const hint = lapse ?? (forOthers ? `is for ${printable(principals.join(', '))}` : undefined);
    this.tried(label, hint === undefined ? 'refused' : `refused; it ${hint}`, key);
  }

  unusable({ label, origin, publicKey, isMissing }: OwnKey, reason: string): void {
    this.skipped(label, reason, publicKey);
    if (origin !== 'configured') return;
    this.#blame ??= {
      code: 'unusable-key',
      cause: `${label} cannot be used: ${reason}.`,
      remedy: isMissing
        ? 'Put the private key back, name another, or add it to the agent with ssh-add.'
        : 'Name the private key (usually the file without .pub), or add the key to the agent with ssh-add.',
      bastionSetting: settingOf(this.#hop, this.#credentialSetting()),
    };
  }

  lacksPassphrase(label: string, reason: string): void {
    this.#blame ??= {
      code: 'answer-needed',
      cause: `${label} cannot be used: ${reason}.`,
      remedy:
        `${HOW_TO_BE_ASKED} ` +
        'Or set passphrase or JUMPHOST_PASSPHRASE, add the key to the agent with ssh-add, ' +
        'or name a program in SSH_ASKPASS that asks for the passphrase.',
      bastionSetting: settingOf(this.#hop, this.#credentialSetting()),
    };
  }

  lacksAnswer(question: string, lacking: string): void {
    this.#blame ??= {
      code: 'answer-needed',
      cause: `The server asks "${question}", and ${lacking}.`,
      remedy: `${HOW_TO_BE_ASKED} Or name a program in SSH_ASKPASS that prints the answer. A password can also be set in password.`,
      bastionSetting: settingOf(this.#hop, 'hostname'),
    };
  }

  /** A method that the server would take. */
  forbidden(method: string, reason: string): void {
    this.skipped(method, reason);
    this.#skippedForbidden = true;
  }

  agentTimeout(agent: string, task: string): Problem {
    return {
      code: 'answer-needed',
      stage: 'login',
      cause: `The agent at ${agent} did not ${task} in time.${this.#list()}`,
      remedy:
        'It may be waiting for a confirmation or a touch. Give it that, raise connect_timeout, or set use_agent = false.',
      bastionSetting: settingOf(this.#hop, 'agent_socket'),
      transient: false,
    };
  }

  serverTimeout(): Problem {
    return {
      code: 'connection-lost',
      stage: 'login',
      cause: `The server did not answer the login in time.${this.#list()}`,
      remedy:
        'Raise connect_timeout. A server that waits for DNS, a directory or a push approval can be slow here.',
      bastionSetting: settingOf(this.#hop, 'hostname'),
    };
  }

  approvalTimeout(): Problem {
    return {
      code: 'approval-needed',
      stage: 'login',
      cause: `The server showed a link, and had not let the login pass when the time ran out.${this.#list()}`,
      remedy:
        'To see the link in time, run in a terminal, name a program in SSH_ASKPASS, or run "jumphost check" or "jumphost logs --follow". ' +
        'Raise connect_timeout to leave time to follow it.',
      bastionSetting: settingOf(this.#hop, 'hostname'),
      transient: false,
    };
  }

  failure(facts: { methods: readonly string[]; ending?: string; mayRetry: boolean }): Problem {
    const { methods, ending, mayRetry } = facts;
    const hop = this.#hop;
    const paragraphs = [
      this.#blame?.cause,
      `The login as ${formatHop(hop)} failed${ending === undefined ? '' : `: ${ending}`}.${this.#list()}`,
      methods.length > 0 && `The server offers these methods: ${printable(methods.join(', '))}.`,
    ];
    const remedy = /too many/i.test(ending ?? '')
      ? 'The server allows few tries (MaxAuthTries). Name the right key in private_key_file or IdentityFile: it goes first.'
      : `Check that ${hop.username} is the right user, and that one of its credentials is above. ` +
        'If the keys reach the host after its sshd starts, set retry_login = true.';
    return {
      code: 'login-refused',
      remedy: this.#skippedForbidden
        ? `${remedy} To use a method that ssh_config forbids, allow it there, or give the key or password in the settings.`
        : remedy,
      bastionSetting: settingOf(hop, this.#credentialSetting()),
      ...this.#blame,
      cause: paragraphs.filter(Boolean).join('\n\n'),
      stage: 'login',
      transient: mayRetry && !this.#blame,
    };
  }

  #list(): string {
    const lines = [...this.#lines];
    const more = lines.length > MAX_LINES ? `\n  - and ${lines.length - MAX_LINES} more` : '';
    return lines.length === 0 ? '' : `\n\n${lines.slice(0, MAX_LINES).join('\n')}${more}`;
  }

  #credentialSetting(): string {
    const { keys, password } = this.#hop.login;
    const key = keys.find(({ origin }) => origin === 'configured');
    if (key) return 'path' in key ? 'private_key_file' : 'private_key';
    return password === undefined ? 'username' : 'password';
  }
}
