import { isPort } from '../../model/address.ts';
import { LONGEST_DURATION_MS } from '../../model/duration.ts';
import { isIpv6Address } from '../../model/checks.ts';
import type { Machine } from '../../system/machine.ts';
import { usualNameOf } from './keywords.ts';
import { configError, onlyWordOf, type Line } from './lines.ts';
import { parseProxyJump } from './proxy-jump.ts';
import { expand, tokensOf, type Destination } from './tokens.ts';

/** A host as it is asked for. Like ssh's `-p` and `-l`, the port and user override ssh_config. */
export interface Query {
  readonly host: string;
  readonly port?: number;
  readonly username?: string;
}

export const FLAG = { yes: true, true: true, no: false, false: false };

/** These exclude each other, so they fill one slot, `proxy`. Any other keyword's slot is its usual name. */
const PROXY_KEYWORDS = ['proxycommand', 'proxyjump'];
const DESTINATION_SLOTS = ['hostname', 'port', 'user', 'hostkeyalias', 'proxy'];
const SECONDS: Readonly<Record<string, number>> = { '': 1, s: 1, m: 60, h: 3600, d: 86_400, w: 604_800 };

/** The lines that apply to one host so far. Values are parsed when asked for, so other keywords cost nothing. */
export class Options {
  readonly query: Query;
  readonly #machine: Machine;
  readonly #lines = new Map<string, Line[]>();
  readonly #blocks = new Map<Line, Line | undefined>();
  #settledHost: string | undefined;
  #destination: Destination | undefined;

  constructor(query: Query, machine: Machine) {
    this.query = query;
    this.#machine = machine;
  }

  add(line: Line, block: Line | undefined): void {
    this.#blocks.set(line, block);
    const slot = PROXY_KEYWORDS.includes(line.keyword)
      ? 'proxy'
      : (usualNameOf(line.keyword) ?? line.keyword);
    const earlier = this.#lines.get(slot);
    if (earlier) {
      earlier.push(line);
    } else {
      this.#lines.set(slot, [line]);
      if (DESTINATION_SLOTS.includes(slot)) this.#destination = undefined;
    }
  }

  /** The Host or Match line under which `line` stands. */
  blockOf(line: Line): Line | undefined {
    return this.#blocks.get(line);
  }

  all(slot: string): readonly Line[] | undefined {
    return this.#lines.get(slot);
  }

  /** For most keywords the first line wins. */
  first(slot: string): Line | undefined {
    return this.#lines.get(slot)?.[0];
  }

  word(slot: string): string | undefined {
    const line = this.first(slot);
    return line && onlyWordOf(line);
  }

  choice<T>(slot: string, meanings: Readonly<Record<string, T>>): T | undefined {
    const expected = `one of ${Object.keys(meanings).join(', ')}`;
    return parsed(this.first(slot), expected, (word) =>
      Object.hasOwn(meanings, word) ? meanings[word] : undefined,
    );
  }

  flag(slot: string): boolean | undefined {
    return this.choice(slot, FLAG);
  }

  addressFamily(): 4 | 6 | undefined {
    const family = this.choice('addressfamily', { any: 0, inet: 4, inet6: 6 } as const);
    return family === 0 ? undefined : family;
  }

  /** Whether a ProxyJump or ProxyCommand is in force. */
  hasProxy(): boolean {
    const line = this.first('proxy');
    return line !== undefined && !/^none(\s+#.*)?$/i.test(line.rest);
  }

  count(slot: string): number | undefined {
    return parsed(this.first(slot), 'a whole number', (word) =>
      /^\d{1,9}$/.test(word) ? Number(word) : undefined,
    );
  }

  milliseconds(slot: string): number | undefined {
    const line = this.all(slot)?.find((candidate) => onlyWordOf(candidate) !== 'none');
    return parsed(line, 'a time, such as 30 or 1m30s', (word) => {
      if (word.length > 64 || !/^(\d+[smhdw])*\d*$/.test(word)) return undefined;
      let seconds = 0;
      for (const [, amount, unit = ''] of word.matchAll(/(\d+)(\D?)/g)) {
        seconds += Number(amount) * (SECONDS[unit] ?? 0);
      }
      return Math.min(seconds * 1000, LONGEST_DURATION_MS);
    });
  }

  /** Ends the first pass: from here on, no HostName changes the host. */
  settleHost(host = this.#host()): string {
    this.#settledHost = isIpv6Address(host) ? host : host.toLowerCase();
    this.#destination = undefined;
    return this.#settledHost;
  }

  /** Each Match asks for it, so it is kept until a line changes it. */
  destination(): Destination {
    return (this.#destination ??= this.destinationOf(this.query));
  }

  destinationOf(query: Query): Destination {
    const proxy = this.first('proxy');
    const withoutUser = {
      alias: query.host,
      host: this.#settledHost ?? this.#host(),
      port: query.port ?? parsed(this.first('port'), 'a number from 1 to 65535', portOf) ?? 22,
      username: undefined,
      hostKeyAlias: this.word('hostkeyalias')?.toLowerCase(),
      jumpHost: (proxy?.keyword === 'proxyjump' ? parseProxyJump(proxy).at(-1)?.host : undefined) ?? '',
    };
    return { ...withoutUser, username: query.username ?? this.#user(withoutUser) };
  }

  #host(): string {
    const line = this.first('hostname');
    if (!line) return this.query.host;
    const word = onlyWordOf(line);
    return isIpv6Address(word) ? word : expand(word, line, { h: this.query.host });
  }

  #user(destination: Destination): string | undefined {
    const line = this.first('user');
    if (!line) return this.#machine.username;
    const { d, h, i, j, k, L, l, n, p, u } = tokensOf(destination, this.#machine);
    // Before OpenSSH 10 nothing was expanded here, and some gateways take names with a percent sign.
    const how = { variablesOf: this.#machine, keepUnknown: true };
    return expand(onlyWordOf(line), line, { d, h, i, j, k, L, l, n, p, u }, how);
  }
}

function parsed<T>(
  line: Line | undefined,
  expected: string,
  parse: (word: string) => T | undefined,
): T | undefined {
  if (!line) return undefined;
  const value = parse(onlyWordOf(line).toLowerCase());
  if (value !== undefined) return value;
  throw configError(line, `The value of ${line.keyword} is not valid.`, `Write ${expected}.`);
}

function portOf(word: string): number | undefined {
  if (word === 'ssh') return 22;
  return /^\+?\d+$/.test(word) && isPort(Number(word)) ? Number(word) : undefined;
}
