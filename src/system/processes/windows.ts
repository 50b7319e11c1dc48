import { win32 } from 'node:path';
import type { ProcessFacts, ProcessTable } from './table.ts';
import { query } from './query.ts';

export const POWERSHELL_OPTIONS = ['-NoProfile', '-NonInteractive', '-Command'];

export function systemProgram(...path: string[]): string {
  return win32.join(process.env.SystemRoot ?? 'C:\\Windows', 'System32', ...path);
}

export function powerShell(): string {
  return systemProgram('WindowsPowerShell', 'v1.0', 'powershell.exe');
}

/** Splits a command line as a Go program on Windows does. */
export function splitWindowsArguments(line: string): string[] {
  const args: string[] = [];
  let current: string | undefined;
  let quoted = false;
  let justClosed = false;
  for (const [token, backslashes] of line.matchAll(/(\\*)"|\\+|[ \t]|[^\\" \t]+/g)) {
    const wasJustClosed = justClosed;
    justClosed = false;
    if (!quoted && (token === ' ' || token === '\t')) {
      if (current !== undefined) args.push(current);
      current = undefined;
    } else if (backslashes === undefined) {
      current = (current ?? '') + token;
    } else {
      // Before a quote, two backslashes stand for one, and one left over makes the quote plain text.
      current = (current ?? '') + '\\'.repeat(Math.floor(backslashes.length / 2));
      if (backslashes.length % 2 === 1 || (wasJustClosed && backslashes === '')) current += '"';
      else {
        justClosed = quoted;
        quoted = !quoted;
      }
    }
  }
  return current === undefined ? args : [...args, current];
}

/** Reads three lines: the parent's PID, the start time, and the command line as base64 of UTF-8. */
export function parseProcessReport(output: string): ProcessFacts | undefined {
  const [, parentPid, startedAt, line = ''] = /^\s*(\d+)\r?\n(\d+)\s*([\w+/=]*)\s*$/.exec(output) ?? [];
  if (startedAt === undefined) return undefined;
  return {
    startedAt,
    parentPid: Number(parentPid),
    zombie: false,
    argv: () => splitWindowsArguments(Buffer.from(line, 'base64').toString()),
  };
}

export const windowsProcesses: ProcessTable = {
  pollMs: 30_000,
  async describe(pid) {
    // Base64 gets the text past the console's code page.
    const script =
      `$p = Get-CimInstance Win32_Process -Filter 'ProcessId=${pid}'; ` +
      'if ($p) { $p.ParentProcessId; $p.CreationDate.ToFileTimeUtc(); ' +
      '[Convert]::ToBase64String([Text.Encoding]::UTF8.GetBytes([string]$p.CommandLine)) }';
    return parseProcessReport(await query(powerShell(), [...POWERSHELL_OPTIONS, script], process.env));
  },
};
