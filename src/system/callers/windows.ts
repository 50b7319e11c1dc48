import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { query, QUERY_TIMEOUT_MS } from '../processes/query.ts';
import { POWERSHELL_OPTIONS, powerShell, systemProgram } from '../processes/windows.ts';
import { type Caller, type CallerSearch, type Ends, isEnd, MOST_GENERATIONS } from './caller.ts';

const LOCAL_SYSTEM = 'S-1-5-18';
const IDLE_MS = 30_000;

/**
 * Answers each line that has a PID with one line: this user's SID, that of the process's owner, and `PID,start,name`
 * for the process and each ancestor. Windows keeps the PID of a parent that has ended, so a younger one is no parent.
 */
export const LINEAGE_SCRIPT = `
  $me = (Invoke-CimMethod -InputObject (Get-CimInstance Win32_Process -Filter ('ProcessId=' + $PID)) -MethodName GetOwnerSid).Sid;
  while ($line = [Console]::ReadLine()) {
    $p = Get-CimInstance Win32_Process -Filter ('ProcessId=' + [int]$line);
    $words = @($me);
    if ($p) { $words += [string](Invoke-CimMethod -InputObject $p -MethodName GetOwnerSid).Sid };
    while ($p -and $p.CreationDate -and $words.Count -lt ${MOST_GENERATIONS}) {
      $words += ($p.ProcessId, $p.CreationDate.ToFileTimeUtc(), $p.Name) -join ',';
      $parent = Get-CimInstance Win32_Process -Filter ('ProcessId=' + $p.ParentProcessId);
      $p = if ($parent -and $parent.CreationDate -le $p.CreationDate) { $parent }
    };
    [Console]::WriteLine($words -join '|')
  }`.replace(/\n\s*/g, ' ');

/** PowerShell takes far longer to start than to answer, so one serves for as long as clients keep coming. */
class LineageReader {
  readonly #child = spawn(powerShell(), [...POWERSHELL_OPTIONS, LINEAGE_SCRIPT], {
    stdio: ['pipe', 'pipe', 'ignore'],
    windowsHide: true,
  });
  readonly #lines = createInterface(this.#child.stdout)[Symbol.asyncIterator]();
  #timer: NodeJS.Timeout | undefined;
  isOpen = true;

  constructor() {
    for (const emitter of [this.#child, this.#child.stdin]) emitter.on('error', () => this.#close());
    this.#child.once('exit', () => (this.isOpen = false));
  }

  /** Empty if there is no answer. */
  async ask(pid: number): Promise<string> {
    this.#closeIn(QUERY_TIMEOUT_MS);
    this.#child.stdin.write(`${pid}\n`);
    const line = await this.#lines.next();
    this.#closeIn(IDLE_MS);
    return line.done ? '' : line.value;
  }

  #closeIn(ms: number): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#close(), ms).unref();
  }

  #close(): void {
    this.isOpen = false;
    this.#child.kill();
  }
}

let reader: LineageReader | undefined;

export function parseLineage(line: string): Caller | undefined {
  const [me, owner = '', ...processes] = line.split('|');
  const ancestors = processes.map((process) => {
    const [pid, startedAt = '', ...name] = process.split(',');
    return { pid: Number(pid), startedAt, program: name.join(',') };
  });
  if (ancestors.length === 0) return undefined;
  const isThisUserOrRoot = owner !== '' && (owner === me || owner === LOCAL_SYSTEM);
  return { user: owner ? `SID ${owner}` : 'a SID that Windows does not show', isThisUserOrRoot, ancestors };
}

/** Reads `netstat -ano`, whose words for the states depend on the language. A closed socket has the PID 0. */
export function pidInNetstat(listing: string, { client, server }: Ends): number | undefined {
  for (const [, from = '', to = '', pid] of listing.matchAll(/^\s*TCP\s+(\S+)\s+(\S+)\s.*\s([1-9]\d*)\s*$/gm))
    if (isEnd(from, client) && isEnd(to, server)) return Number(pid);
  return undefined;
}

export const windowsCallers: CallerSearch = {
  needs: '`netstat`, and PowerShell in its full language mode',
  async find(connections) {
    const lineages = reader?.isOpen ? reader : (reader = new LineageReader());
    const listing = await query(systemProgram('netstat.exe'), ['-ano'], process.env);
    const pids = connections.map((ends) => pidInNetstat(listing, ends));
    const callers = new Map<number | undefined, Caller | undefined>();
    for (const pid of new Set(pids))
      if (pid !== undefined) callers.set(pid, parseLineage(await lineages.ask(pid)));
    return pids.map((pid) => callers.get(pid));
  },
};
