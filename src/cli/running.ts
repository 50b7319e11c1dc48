import type { SidecarStatus } from '../control/messages.ts';
import { runtimeFolder } from '../control/runtime-folder.ts';
import { readPidFile, type SidecarFiles } from '../control/sidecar-files.ts';
import { ask, listSidecars } from '../control/sidecars.ts';
import type { Owner } from '../model/lease.ts';
import { identify } from '../system/processes/processes.ts';
import { UsageError } from './command.ts';

export const ANSWER_TIMEOUT_MS = 5000;

export interface RunningSidecar {
  readonly pid: number;
  readonly files: SidecarFiles;
  /** Absent if it is frozen, or of a version that speaks another protocol. */
  readonly status?: SidecarStatus;
}

/** This user's sidecars, by PID. Asking sweeps away the files of those that died. */
export async function runningSidecars(): Promise<RunningSidecar[]> {
  const found = await Promise.all(
    listSidecars(runtimeFolder()).map(async (files) => {
      const signal = AbortSignal.timeout(ANSWER_TIMEOUT_MS);
      const status = await ask(files, 'status', {}, { signal }).catch(() => undefined);
      const pid = status?.pid ?? readPidFile(files)?.pid;
      return pid === undefined ? [] : [{ pid, files, status }];
    }),
  );
  return found.flat().sort((one, other) => one.pid - other.pid);
}

/** A sidecar watches this process as it would Terraform, so what it holds for it ends even if it is killed. */
export async function commandOwner(name: 'login' | 'open' | 'exec'): Promise<Owner> {
  return { ...(await identify(process.pid)), command: { name, savesPlan: false, skipsConfiguration: false } };
}

export function parsePid(text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  if (/^[1-9]\d{0,9}$/.test(text)) return Number(text);
  throw new UsageError(`"${text}" is not a PID. "jumphost status" shows the PID of each sidecar.`);
}
