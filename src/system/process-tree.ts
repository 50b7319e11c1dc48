import { type ChildProcess, spawn, spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { win32 } from 'node:path';
import { orElse, readProc, statOf } from './proc.ts';

/** The shell's input closes when this process ends, however it does. */
const WATCHDOG = 'read -r _; kill -s TERM -- "-$1" && sleep 1 && kill -s KILL -- "-$1"';

/** A program that was started as the leader of its own process group, and all that it started. */
export class ProcessTree {
  readonly #leader: number;
  /** Start times by PID, so that a PID which has been given to another process is never signalled. */
  readonly #descendants = new Map<number, string>();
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
    if (leaderRuns) this.#noteChildrenOf(this.#leader);
    send(-this.#leader, name);
    // Programs such as `timeout` and `setsid` leave the group.
    for (const [pid, started] of this.#descendants) if (statOf(pid)?.startedAt === started) send(pid, name);
    if (name === 'SIGKILL') this.#watchdog?.kill(name);
  }

  #noteChildrenOf(parent: number): void {
    for (const pid of childrenOf(parent)) {
      const started = statOf(pid)?.startedAt;
      if (started !== undefined) this.#descendants.set(pid, started);
      this.#noteChildrenOf(pid);
    }
  }
}

function send(pid: number, name: NodeJS.Signals): void {
  try {
    process.kill(pid, name);
  } catch {
    // It has ended already.
  }
}

/** Empty where there is no /proc, as on macOS. */
function childrenOf(pid: number): number[] {
  return orElse([], () => readdirSync(`/proc/${pid}/task`))
    .flatMap((thread) => readProc(pid, `task/${thread}/children`).match(/\d+/g) ?? [])
    .map(Number);
}

function killOnWindows(pid: number): void {
  const taskkill = win32.join(process.env.SystemRoot ?? 'C:\\Windows', 'System32', 'taskkill.exe');
  spawnSync(taskkill, ['/pid', String(pid), '/t', '/f'], { stdio: 'ignore', windowsHide: true });
}
