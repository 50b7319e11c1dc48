import { readFileSync, readlinkSync } from 'node:fs';
import type { Health } from '../model/ports/table.ts';
import { VERSION } from '../model/version.ts';
import { orElse, readStat } from '../system/proc.ts';
import { isAlive, type ProcessIdentity } from '../system/processes/processes.ts';
import { PROTOCOL_VERSION } from './messages.ts';

/** As much as the system tells at once. Only Linux shows a stopped process, a zombie or a reused PID that way. */
export function checkHealth({ pid, startedAt }: ProcessIdentity): Health {
  const facts = process.platform === 'linux' ? readStat(pid) : undefined;
  if (!facts) return isAlive(pid) ? 'running' : 'gone';
  if (facts.zombie || (startedAt !== '' && facts.startedAt !== startedAt)) return 'gone';
  return facts.stopped ? 'stopped' : 'running';
}

let scope: string | undefined;

/**
 * Equal for processes of one release that see the same ports and PIDs. Containers may share a runtime folder and neither.
 * The ports of another scope look like another program's.
 */
export function ownScope(): string {
  const ofLinux = (): string[] => [
    orElse('', () => readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim()),
    orElse('', () => readlinkSync('/proc/self/ns/net')),
    orElse('', () => readlinkSync('/proc/self/ns/pid')),
  ];
  return (scope ??= [VERSION, PROTOCOL_VERSION, ...(process.platform === 'linux' ? ofLinux() : [])].join(
    ' ',
  ));
}
