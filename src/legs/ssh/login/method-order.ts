import type { LoginSpec } from '../spec.ts';

export type MethodName = 'publickey' | 'keyboard-interactive' | 'password';

export interface LoginMethod {
  readonly name: MethodName;
  /** The line of ssh_config that turns it off. It is then used only for a credential in the settings. */
  readonly forbiddenBy: string | undefined;
}

/** All the methods, in the order to try them. */
export function orderMethods(login: LoginSpec): LoginMethod[] {
  const hasPassword = login.password !== undefined;
  // Without a password in the settings, the server's own questions say best what it wants.
  const usual: readonly MethodName[] = hasPassword
    ? ['publickey', 'password', 'keyboard-interactive']
    : ['publickey', 'keyboard-interactive', 'password'];
  const preferred = login.preferredAuthentications ?? usual;
  const rank = ({ name, forbiddenBy }: LoginMethod): number => {
    if (forbiddenBy === undefined || login.preferredAuthentications?.includes(name))
      return preferred.indexOf(name);
    // A key in the settings goes before anybody is asked for a password.
    return name === 'publickey' && !hasPassword ? -1 : preferred.length;
  };
  return usual
    .map((name) => ({ name, forbiddenBy: ruleAgainst(name, login) }))
    .sort((a, b) => rank(a) - rank(b));
}

/** The line of ssh_config that forbids asking a person anything. */
export function ruleAgainstAsking({ batchMode, numberOfPasswordPrompts }: LoginSpec): string | undefined {
  if (batchMode) return 'BatchMode yes';
  return numberOfPasswordPrompts === 0 ? 'NumberOfPasswordPrompts 0' : undefined;
}

function ruleAgainst(name: MethodName, login: LoginSpec): string | undefined {
  const preferred = login.preferredAuthentications;
  if (preferred && !preferred.includes(name)) return `PreferredAuthentications ${preferred.join(',')}`;
  switch (name) {
    case 'publickey':
      return login.pubkeyAuthentication === 'no' ? 'PubkeyAuthentication no' : undefined;
    case 'password':
      return login.passwordAuthentication ? ruleAgainstAsking(login) : 'PasswordAuthentication no';
    case 'keyboard-interactive':
      return login.kbdInteractiveAuthentication
        ? ruleAgainstAsking(login)
        : 'KbdInteractiveAuthentication no';
  }
}

/** Completes "skipped, because ...". */
export function becauseOf(rule: string): string {
  return `ssh_config has "${rule}"`;
}
