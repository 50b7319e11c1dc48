// What the provider's processes spend on applying a saved plan with many tunnels.
import { setTimeout as sleep } from 'node:timers/promises';
import { providerBlock } from '../../test/support/hcl.ts';
import { residentMiB } from '../../test/support/held-tunnels.ts';
import { childrenOf } from '../../test/support/processes.ts';
import { createWorkspace, type Workspace } from '../../test/support/workspace.ts';
import { cpuMs } from './footprint.ts';
import type { Rig, Row } from './rig.ts';
import { comparison } from './statistics.ts';

const SAMPLE_MS = 50;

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
  return {
    cpuMs: [...costs.values()].reduce((sum, cost) => sum + cost.cpuMs, 0),
    peakMiB: Math.max(...[...costs.values()].map(({ peakMiB }) => peakMiB)),
  };
}

function rootWith({ sshd, targets }: Rig, form: 'data' | 'resource', count: number): Promise<Workspace> {
  const first = `${form === 'data' ? 'data.' : ''}jumphost_ssh.web[0]`;
  return createWorkspace(
    `${providerBlock(sshd.settings)}
    ${form} "jumphost_ssh" "web" {
      count = ${count}
      name  = "tunnel-\${count.index}"
      url   = "http://127.0.0.1:${targets.http}/"
    }
    resource "terraform_data" "dependent" { input = ${first}.local_url }`,
    { providers: [] },
  );
}

export async function savedPlan(rig: Rig): Promise<Row[]> {
  const rows: Row[] = [];
  for (const [form, tunnels] of [
    ['data', 'data sources'],
    ['resource', 'new resources'],
  ] as const) {
    const few = await applySavedPlan(await rootWith(rig, form, 100));
    const many = await applySavedPlan(await rootWith(rig, form, 1000));
    const title = `Applying a saved plan with 1,000 ${tunnels}`;
    rows.push(
      [`${title}, CPU`, ...comparison([many.cpuMs], [few.cpuMs], 'ms', '100')],
      [`${title}, peak memory`, ...comparison([many.peakMiB], [few.peakMiB], 'MiB', '100')],
    );
  }
  return rows;
}
