import { type ChildProcess, spawn, spawnSync } from 'node:child_process';
import { readdirSync, readlinkSync } from 'node:fs';
import { win32 } from 'node:path';
import { orElse, type ProcessStat, readProc, readStat } from './proc.ts';

/** The shell's input closes when this process ends, however it does. */
const WATCHDOG = 'read -r _; kill -s TERM -- "-$1" && sleep 1 && kill -s KILL -- "-$1"';

/** A program that was started as the leader of its own process group, and all that it started but a browser. */
export class ProcessTree {
  readonly #leader: number;
  /** Start times by PID, so that a PID which has been given to another process is never signalled. */
  readonly #members = new Map<number, string>();
  /** Ends the group if this process is killed. Windows does that by itself. */
  readonly #watchdog: ChildProcess | undefined;

  constructor(leader: number) {
    this.#leader = leader;
    if (process.platform === 'win32') return;
    this.#watchdog = spawn('/bin/sh', ['-c', WATCHDOG, 'jumphost-watchdog', String(leader)], {
      stdio: ['pipe', 'ignore', 'ignore'],
      env: { PATH: '/usr/bin:/bin' },
      cwd: '/',
      detached: true,
    }).on('error', () => undefined);
  }

  signal(name: 'SIGTERM' | 'SIGKILL', leaderRuns: boolean): void {
    if (process.platform === 'win32') {
      if (leaderRuns) killOnWindows(this.#leader);
      return;
    }
    // Without /proc, as on macOS, this finds nothing. There launchd starts the browser, outside the group.
    const hasBrowser = this.#noteMembers();
    if (!hasBrowser) send(-this.#leader, name);
    for (const [pid, started] of this.#members) {
      const stat = readStat(pid);
      // Programs such as `timeout` and `setsid` leave the group.
      if (stat?.startedAt === started && (hasBrowser || stat.groupId !== this.#leader)) send(pid, name);
    }
  }

  /** From now on, the end of this process no longer ends the group. */
  release(): void {
    this.#watchdog?.kill('SIGKILL');
  }

  /** Notes the group and its descendants, less any browser with its own. Returns whether there is a browser. */
  #noteMembers(): boolean {
    const all = listProcesses();
    const group = all.filter(({ groupId }) => groupId === this.#leader);
    let hasBrowser = false;
    const note = ({ pid, startedAt }: ListedProcess): void => {
      if (pid !== this.#leader && isBrowser(pid)) hasBrowser = true;
      else {
        this.#members.set(pid, startedAt);
        all.filter(({ parentPid }) => parentPid === pid).forEach(note);
      }
    };
    group.filter(({ parentPid }) => !group.some(({ pid }) => pid === parentPid)).forEach(note);
    return hasBrowser;
  }
}

type ListedProcess = ProcessStat & { readonly pid: number };

function listProcesses(): ListedProcess[] {
  return orElse([], () => readdirSync('/proc'))
    .map(Number)
    .flatMap((pid) => {
      const stat = pid > 0 ? readStat(pid) : undefined;
      return stat ? [{ ...stat, pid }] : [];
    });
}

/** It was given a web address and no input, as `xdg-open URL &` is. What carries a tunnel has the program's input. */
function isBrowser(pid: number): boolean {
  const input = orElse('', () => readlinkSync(`/proc/${pid}/fd/0`));
  return input === '/dev/null' && /[\0 ]https?:\/\//.test(readProc(pid, 'cmdline'));
}

function send(pid: number, name: NodeJS.Signals): void {
  try {
    process.kill(pid, name);
  } catch {
    // It has ended already.
  }
}

function killOnWindows(pid: number): void {
  const taskkill = win32.join(process.env.SystemRoot ?? 'C:\\Windows', 'System32', 'taskkill.exe');
  spawnSync(taskkill, ['/pid', String(pid), '/t', '/f'], { stdio: 'ignore', windowsHide: true });
}
