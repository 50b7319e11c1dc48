// What ssh learns from getaddrinfo's AI_CANONNAME, which Node does not offer.
import { Resolver } from 'node:dns/promises';
import { text } from 'node:stream/consumers';
import { abortable } from '../../net/deadline.ts';
import { Child } from '../../system/child.ts';
import { programCommand } from '../../system/commands.ts';
import type { Machine } from '../../system/machine.ts';

const LONGEST_CNAME_CHAIN = 16;
const PLAIN_NAME = /^\w[\w.-]*$/;

/** The name that `name` is an alias of, or else itself, in lower case. Undefined if either is not plain. */
export async function lookUpRealName(
  name: string,
  machine: Machine,
  signal: AbortSignal,
): Promise<string | undefined> {
  if (!PLAIN_NAME.test(name)) return undefined;
  const bySystem = machine.platform === 'linux' ? await askGetent(name, machine, signal) : undefined;
  const real = (bySystem ?? (await followCnames(name, signal))).toLowerCase().replace(/\.$/, '');
  // The answer is a stranger's text, and goes into commands as %h.
  return PLAIN_NAME.test(real) ? real : undefined;
}

/** Unlike DNS alone, it knows /etc/hosts and the search domains. */
async function askGetent(name: string, machine: Machine, signal: AbortSignal): Promise<string | undefined> {
  const child = new Child(programCommand('getent', ['getent', 'ahosts', name], machine));
  try {
    child.stdin.end();
    return /^\S+ +STREAM +(\S+)/.exec(await abortable(text(child.stdout), signal))?.[1];
  } finally {
    await child.end();
  }
}

async function followCnames(start: string, signal: AbortSignal): Promise<string> {
  const resolver = new Resolver();
  let name = start;
  try {
    for (let step = 0; step < LONGEST_CNAME_CHAIN; step++) {
      const [next] = await abortable(
        resolver.resolveCname(name).catch(() => []),
        signal,
      );
      if (next === undefined) break;
      name = next;
    }
    return name;
  } finally {
    resolver.cancel();
  }
}
