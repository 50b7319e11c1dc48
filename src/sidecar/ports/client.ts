// From the process at the other end of a connection to the runs that it belongs to.
import { win32 } from 'node:path';
import type { LedgerHead } from '../../control/ledger-format.ts';
import { isSameOwner, type Owner } from '../../model/lease.ts';
import type { Client } from '../../model/ports/routing.ts';
import type { Ancestor, Caller } from '../../system/callers/caller.ts';

/** Terraform and OpenTofu, also with a version in the name, but not their providers or language servers. */
const CORE_PROGRAM = /^(terraform|(open)?tofu)(?!-provider|-ls|er)/i;

function programOf({ program }: Ancestor): string {
  return win32.basename(program);
}

/** A sidecar is detached from its runs, and acts for them when one tunnel leads through another. */
function runsOf(ancestor: Ancestor, sidecars: readonly LedgerHead[]): Owner[] {
  const sidecar = sidecars.find((head) => isSameOwner(head.process, ancestor));
  if (sidecar) return sidecar.runs.map(({ owner }) => owner);
  const known = sidecars.flatMap(({ runs }) => runs).find(({ owner }) => isSameOwner(owner, ancestor));
  return known || CORE_PROGRAM.test(programOf(ancestor)) ? [known?.owner ?? ancestor] : [];
}

export function clientOf(caller: Caller | undefined, sidecars: readonly LedgerHead[]): Client {
  const runs = caller?.ancestors.flatMap((ancestor) => runsOf(ancestor, sidecars)) ?? [];
  return { isThisUserOrRoot: caller?.isThisUserOrRoot ?? false, runs };
}

/** Begins a sentence. It has no PID, so that a client which retries is reported once. */
export function describeCaller(caller: Caller | undefined): string {
  if (!caller) return 'A client that the system does not name';
  const program = caller.ancestors[0] && programOf(caller.ancestors[0]);
  return `${program ? `The program ${JSON.stringify(program)}` : 'A process'} of the user with ${caller.user}`;
}
