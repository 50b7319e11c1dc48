import { figure, median } from '../bench/statistics.ts';
import { type Findings, type Plan, total } from './run.ts';

/** A shorter run is still warming up when it ends. */
const SECONDS_TO_JUDGE_MEMORY = 240;
const MEMORY_TOLERANCE = 1.1;
/** The other clients' downloads may fill a few windows ahead of it. Waiting for the uploads takes 40 s or more. */
const LONGEST_WAIT_MS = 20_000;

function memoryByQuarter(samples: readonly number[]): number[] {
  const edge = (quarter: number): number => (samples.length * quarter) / 4;
  return [0, 1, 2, 3].map((n) => median(samples.slice(Math.floor(edge(n)), Math.ceil(edge(n + 1)))));
}

export function describeFindings(findings: Findings): string {
  const { seconds, bytes, endings, faults, memory, descriptors, longestWaitMs, lastBytes } = findings;
  const count = (value: number): string => value.toLocaleString('en-US');
  const kinds = Object.entries(faults).map(([name, times]) => `${name} ${times}`);
  const quarters = memoryByQuarter(memory).map((mib) => mib.toFixed(0));
  return [
    '| Soak | Result |',
    '|---|---|',
    `| Duration | ${seconds.toFixed(0)} s |`,
    `| Faults | ${total(faults)}: ${kinds.sort().join(', ')} |`,
    `| Connections | ${count(total(endings))} |`,
    `| Complete and verified | ${count(endings.complete)}, carrying ${figure(bytes / 2 ** 20, 'MiB')} |`,
    `| Reset by a fault; abandoned by the client | ${count(endings.reset)}; ${count(endings.abandoned)} |`,
    `| Corrupted; cut but ended cleanly | ${endings.corrupt}; ${endings.cut} |`,
    `| Reset with no fault; hung | ${endings.unprovoked}; ${endings.hung} |`,
    `| Longest small request beside uploads over a slow link | ${figure(longestWaitMs / 1000, 's')} |`,
    `| Uploads on their way when a run ended; arrived whole | ${lastBytes.length}; ${lastBytes.filter((one) => one === 'complete').length} |`,
    `| Sidecar memory, median of each quarter | ${quarters.join(', ')} MiB |`,
    `| Sidecar descriptors, before and after | ${descriptors.before}, ${descriptors.after} |`,
  ].join('\n');
}

export function failuresOf(plan: Plan, findings: Findings): string[] {
  const { endings, faults, memory, descriptors, longestWaitMs, lastBytes } = findings;
  const [, second = 0, , fourth = 0] = memoryByQuarter(memory);
  const checks: [failed: boolean, what: string][] = [
    [endings.corrupt > 0, 'A stream was corrupted.'],
    [endings.cut > 0, 'A cut stream ended cleanly.'],
    [endings.unprovoked > 0, 'A connection was reset with no fault.'],
    [endings.hung > 0, 'A connection hung.'],
    [longestWaitMs > LONGEST_WAIT_MS, 'A small request waited behind uploads.'],
    [lastBytes.some((outcome) => outcome !== 'complete'), 'Bytes were lost at the end of a run.'],
    [descriptors.after > descriptors.before, 'Descriptors leaked.'],
    [plan.seconds >= SECONDS_TO_JUDGE_MEMORY && fourth > second * MEMORY_TOLERANCE, 'Memory kept growing.'],
    [
      total(endings) < plan.connections || total(faults) < plan.faults,
      'The counts were not reached in time.',
    ],
  ];
  return checks.filter(([failed]) => failed).map(([, what]) => what);
}
