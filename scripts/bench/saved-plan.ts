// What the provider's processes spend on applying a saved plan with many tunnels.
import { setTimeout as sleep } from 'node:timers/promises';
import { providerBlock } from '../../test/support/hcl.ts';
import { residentMiB } from '../../test/support/held-tunnels.ts';
import { childrenOf } from '../../test/support/processes.ts';
import { createWorkspace, type Workspace } from '../../test/support/workspace.ts';
import { cpuMs } from './footprint.ts';
import type { Rig, Row } from './rig.ts';
import { comparison } from './statistics.ts';

const SAMPLE_MS = 25;

interface Cost {
  readonly cpuMs: number;
  readonly peakMiB: number;
}

/** The CPU time of all plugins and sidecars together, and the peak memory of the largest. */
async function applySavedPlan(workspace: Workspace): Promise<Cost> {
  await workspace.succeed(['plan', '-out=plan']);
  await workspace.nothingLeft();
  const costs = new Map<number, Cost>();
  const apply = workspace.spawn(['apply', 'plan']);
  while (apply.process.exitCode === null) {
    for (const pid of [...childrenOf(apply.pid), ...workspace.sidecarPids()]) {
      try {
        costs.set(pid, { cpuMs: cpuMs(pid), peakMiB: residentMiB(pid, 'peak') });
      } catch {
        // It has just ended.
      }
    }
    await sleep(SAMPLE_MS);
  }
  await apply.succeeded();
  await workspace.nothingLeft();
  if (process.env.DETAIL) console.error(costs);
  return {
    cpuMs: [...costs.values()].reduce((sum, cost) => sum + cost.cpuMs, 0),
    peakMiB: Math.max(...[...costs.values()].map(({ peakMiB }) => peakMiB)),
  };
}

async function measure({ sshd, targets }: Rig, count: number): Promise<Record<'new' | 'unchanged', Cost>> {
  const workspace = await createWorkspace(
    `${providerBlock(sshd.settings)}
    resource "jumphost_ssh" "web" {
      count = ${count}
      name  = "tunnel-\${count.index}"
      url   = "http://127.0.0.1:${targets.http}/"
    }
    resource "terraform_data" "dependent" { input = [timestamp(), jumphost_ssh.web[0].local_url] }`,
    { providers: [] },
  );
  return { new: await applySavedPlan(workspace), unchanged: await applySavedPlan(workspace) };
}

export async function savedPlan(rig: Rig): Promise<Row[]> {
  const [few, many] = [await measure(rig, 100), await measure(rig, 1000)];
  return (['new', 'unchanged'] as const).flatMap((age): Row[] => [
    [
      `Saved plan with 1,000 ${age} tunnels: CPU of the apply`,
      ...comparison([many[age].cpuMs], [few[age].cpuMs], 'ms', '100 tunnels'),
    ],
    [
      `Saved plan with 1,000 ${age} tunnels: peak memory`,
      ...comparison([many[age].peakMiB], [few[age].peakMiB], 'MiB', '100 tunnels'),
    ],
  ]);
}
