import { LIMITS } from '../../model/limits.ts';
import { matchesList } from '../../model/glob.ts';
import { JumphostError } from '../../model/problem.ts';
import { userSshFiles } from '../../system/paths.ts';
import { printable } from '../../system/printable.ts';
import type { CanonicalName } from './canonical.ts';
import { tooLarge, type ConfigFiles, type FileRole } from './files.ts';
import { glob } from './glob.ts';
import { usualNameOf } from './keywords.ts';
import { configError, describeLine, wordsOf, type Line } from './lines.ts';
import type { ExecContext } from './match-exec.ts';
import { criteriaOf, matches } from './match.ts';
import { FLAG, Options, type Query } from './options.ts';
import { expandPath, tokensOf } from './tokens.ts';
import { nearestKeyword } from './unused-keywords.ts';

export interface HostLookup extends ExecContext {
  readonly files: ConfigFiles;
}

export interface Evaluation {
  readonly options: Options;
  readonly canonical: CanonicalName;
  /** The lines that may concern the host and begin with no keyword, save those that IgnoreUnknown covers. */
  readonly unknownLines: readonly Line[];
  /** The HostName, ProxyJump and ProxyCommand lines of all blocks, whichever host they are for. */
  readonly destinationLines: readonly Line[];
}

/** Who says how a host is reached: its own lines in ssh_config, or HCL or the ProxyJump of a host behind it. */
export type ProxyOrigin = 'own' | 'given';

/** The same as ssh's. */
const INCLUDE_DEPTH = 16;
/** Within that depth, a few files that each include the next many times would still take years. */
const INCLUDE_NAMES = 100_000;

const DESTINATION_KEYWORDS = ['hostname', 'proxyjump', 'proxycommand'];

interface Scope {
  readonly system: boolean;
  readonly depth: number;
  /** False in a file that is included from a block that does not apply. */
  readonly mayApply: boolean;
  /** The Host or Match line above the Include. */
  readonly block?: Line;
}

/**
 * Collects the lines that apply to a host. Like ssh, it reads everything again after finding the canonical
 * name, or when `Match final` asks.
 */
export async function evaluate(query: Query, way: ProxyOrigin, lookup: HostLookup): Promise<Evaluation> {
  const options = new Options(query, lookup.machine);
  const first = new Pass(options, query.host, false, lookup);
  await first.run();

  let canonical: CanonicalName = { host: options.settleHost() };
  const canonicalizes = options.choice<boolean | 'always'>('canonicalizehostname', {
    ...FLAG,
    always: 'always',
  });
  if (canonicalizes === 'always' || (canonicalizes && way === 'own' && !options.hasProxy())) {
    canonical = await (await import('./canonical.ts')).canonicalize(canonical.host, options, lookup);
  }
  const final = new Pass(options, options.settleHost(canonical.host), true, lookup);
  if (first.wantsFinalPass || canonicalizes) await final.run();
  const unknownLines = [...new Set([...first.unknownLines, ...final.unknownLines])];
  return { options, canonical, unknownLines, destinationLines: first.destinationLines };
}

class Pass {
  wantsFinalPass = false;
  readonly unknownLines: Line[] = [];
  readonly destinationLines: Line[] = [];
  readonly #options: Options;
  readonly #host: string;
  readonly #isFinal: boolean;
  readonly #lookup: HostLookup;
  #bytes = 0;
  #names = 0;

  /** `host` is what Host lines are compared with. */
  constructor(options: Options, host: string, isFinal: boolean, lookup: HostLookup) {
    this.#options = options;
    this.#host = host;
    this.#isFinal = isFinal;
    this.#lookup = lookup;
  }

  async run(): Promise<void> {
    for (const { path, role } of this.#lookup.files.roots) {
      await this.#read(path, role, { system: role === 'system', depth: 0, mayApply: true });
    }
  }

  async #read(path: string, role: FileRole, scope: Scope): Promise<void> {
    const { lines, bytes } = this.#lookup.files.read(path, role);
    this.#bytes += bytes;
    if (this.#bytes > LIMITS.sshConfigBytes) throw tooLarge(path);
    let { mayApply: applies, block } = scope;
    for (const line of lines) {
      if (line.keyword === 'host' || line.keyword === 'match') block = line;
      if (DESTINATION_KEYWORDS.includes(line.keyword)) this.destinationLines.push(line);
      if (line.keyword === 'host') applies = scope.mayApply && matchesList(this.#host, wordsOf(line));
      else if (line.keyword === 'match') applies = await this.#match(line, scope);
      else if (line.keyword === 'include') await this.#include(line, { ...scope, mayApply: applies, block });
      else if (usualNameOf(line.keyword) === undefined) this.#noteUnknown(line, applies, scope);
      else if (applies && line.keyword === 'refuseconnection') throw refusal(line, this.#options.query.host);
      else if (applies) this.#options.add(line, block);
    }
  }

  #noteUnknown(line: Line, applies: boolean, { mayApply }: Scope): void {
    // A misspelt Host line leaves its settings in the block above, whichever host that is for.
    if (!applies && !(mayApply && nearestKeyword(line.keyword, ['Host', 'Match']))) return;
    const ignored = this.#options.word('ignoreunknown')?.toLowerCase().split(',') ?? [];
    if (!matchesList(line.keyword, ignored)) this.unknownLines.push(line);
  }

  async #match(line: Line, { mayApply }: Scope): Promise<boolean> {
    const criteria = criteriaOf(line);
    if (criteria.some(({ name, negated }) => name === 'final' && !negated)) this.wantsFinalPass = true;
    if (!mayApply) return false;
    return matches(criteria, line, {
      options: this.#options,
      machine: this.#lookup.machine,
      finalPass: this.#isFinal,
      succeeds: async (command) =>
        (await import('./match-exec.ts')).commandSucceeds(command, line, this.#lookup),
    });
  }

  async #include(line: Line, scope: Scope): Promise<void> {
    const { machine } = this.#lookup;
    const base = scope.system ? machine.systemSshFolder : userSshFiles(machine, '.')[0];
    const spend = (names: number): void => {
      this.#names += names;
      if (this.#names <= INCLUDE_NAMES) return;
      throw configError(line, `Include has looked at over ${INCLUDE_NAMES} names.`, 'Narrow its patterns.');
    };
    for (const word of wordsOf(line)) {
      // A block for another host must not fail over a token or variable that has no value for this one.
      if (!scope.mayApply && /[%$]/.test(word)) continue;
      // Without a home folder, a relative path leads nowhere.
      if (base === undefined && !/^([/%$]|[A-Za-z]:)/.test(word)) continue;
      const tokens = tokensOf(this.#options.destination(), machine);
      const pattern = expandPath(word, line, tokens, { machine, base, plainNamesOnly: true });
      for (const path of pattern === undefined ? [] : glob(pattern, spend)) {
        if (scope.depth >= INCLUDE_DEPTH) {
          throw configError(
            line,
            `Include is nested over ${INCLUDE_DEPTH} deep.`,
            'Look for a file that includes itself.',
          );
        }
        await this.#read(path, 'included', { ...scope, depth: scope.depth + 1 });
      }
    }
  }
}

function refusal(line: Line, host: string): JumphostError {
  return new JumphostError({
    code: 'ssh-config-refuses',
    cause: `RefuseConnection (${describeLine(line)}) applies to ${host}: ${printable(wordsOf(line).join(' '), 2000)}`,
    remedy: 'Do as it says, or remove the line.',
  });
}
